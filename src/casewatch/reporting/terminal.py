"""A run on one screen: the failures, the tags, where the report is and, last, the verdict and why."""

import re
import shutil
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from casewatch.core.results import Progress, Result, Run, Status, SuiteResult
from casewatch.core.values import Json, as_text
from casewatch.core.words import percent, plural
from casewatch.reporting import phrases
from casewatch.reporting.console import inert, say
from casewatch.reporting.excerpts import next_step

COLOURS: dict[Status, str] = {"PASS": "green", "REQUIRES_APPROVAL": "yellow", "ERROR": "magenta", "BLOCK": "red"}
_IN_FULL = 5  # failures shown with input, expected and actual
_NAMED = 10  # further ones, shown on a line each
_TAGS = 24
_LOG_AFTER, _LOG_EVERY = 2, 10  # seconds before and between progress lines where there is no terminal
_ERROR_LINES = 6
_SPEECHES = 8
_FEW = 5  # under this many cases, an interval says nothing


@contextmanager
def progress_display() -> Iterator[Progress]:
    """A bar on a terminal, and plain lines in a log. A run that ends at once shows neither."""
    interactive = sys.stderr.isatty()
    due = time.monotonic() + (0.2 if interactive else _LOG_AFTER)
    bar: Any = None

    def show(done: int, total: int, waiting: str | None) -> None:
        nonlocal due, bar
        if time.monotonic() < due or (done == total and not waiting):
            return
        due = time.monotonic() + (0.1 if interactive else _LOG_EVERY)
        if not interactive:
            say(f"{done:,} of {plural(total, 'case')} done" + f"; {waiting}" * bool(waiting), err=True)
            return
        bar = bar or stack.enter_context(
            click.progressbar(length=total, show_pos=True, item_show_func=lambda text: text, file=sys.stderr)
        )
        bar.update(done - bar.pos, waiting and inert(waiting))

    with ExitStack() as stack:
        yield show
    if bar:
        sys.stderr.write("\033[A\033[2K")


def show_run(run: Run, report: str | None, verbose: bool = False) -> None:
    """`verbose` shows every failure, unclipped."""
    width = max(shutil.get_terminal_size((120, 0)).columns, 60)
    for suite in run.suites:
        _show_cases(run, suite, None if verbose else width)
        say(f"{suite.name}: {phrases.score_line(run, suite, interval=suite.total >= _FEW)}", bold=True)
        for line in _suite_lines(run, suite, width, verbose):
            say(f"  {line}")
    for note in filter(None, (*run.notes, phrases.partial_line(run))):
        say(note, "yellow")
    if report:
        say(f"Report: {report}")
    several = len(run.suites) > 1
    say(run.status, COLOURS[run.status], bold=True)
    for reason in run.reasons:
        place = f"{reason.suite}: " if several and reason.suite else ""
        say(
            textwrap.indent(place + reason.message, "  "),
            COLOURS[reason.status if reason.status != "PASS" else "REQUIRES_APPROVAL"],
        )
    if advice := next_step(run):
        say(advice)


def _one_line(value: Json, room: int | None) -> str:
    text = as_text(value)
    if room is None:
        return text
    text = inert(text[: room * 4].strip().replace("\r\n", "\n").replace("\n", " | ").replace("\t", " "))
    return text if len(text) <= room else text[: room - 3] + "..."


def _show_cases(run: Run, suite: SuiteResult, width: int | None) -> None:
    # Cases that were not run are told of once, in the verdict; so is an error that many cases share.
    troubled = [
        (group, case) for group, case in phrases.in_order(suite) if case.status != "pass" and (case.ran or case.draft)
    ]
    sharing = Counter(case.error for _, case in troubled if case.status == "error")
    firsts = {case.error: case for _, case in reversed(troubled)}
    troubled = [(g, c) for g, c in troubled if c.status != "error" or width is None or firsts[c.error] is c]
    # What is old, or does not gate, gives way to what has just broken.
    pressing = sum(group not in phrases.MILD for group, _ in troubled)
    full = len(troubled) if width is None else min(pressing or sum(group != "flaky" for group, _ in troubled), _IN_FULL)
    seen: set[str] = set()
    for number, (group, case) in enumerate(troubled[: full + _NAMED]):
        others = sharing[case.error] - 1 if case.status == "error" and width else 0
        title = f"{group.upper()}  {case.id}" + (f" and {others:,} more" if others else "")
        colour = "magenta" if case.status == "error" else "yellow" if group in phrases.MILD else "red"
        if number < full:
            say(f"{title}  ({case.file}{f':{case.line}' if case.line > 1 else ''})", colour, bold=True)
            _show_case(case, width and width - 12, seen)
        else:
            say(_one_line(f"{title}: {'; '.join(phrases.why(case))}", width), colour)
    if (hidden := len(troubled) - full - _NAMED) > 0:
        say(f"... and {hidden:,} more, in the report or with --verbose")
    if troubled:
        say()


def _show_case(case: Result, room: int | None, seen: set[str]) -> None:
    fields = phrases.case_fields(case)
    why, changed = fields.pop("why"), fields.pop("changed", "")
    if case.change != "newly_failing":
        fields.pop("was", None)
    fields = {
        label: _fit_dialogue(text, room) if label.startswith("turn") else _one_line(text, room)
        for label, text in fields.items()
    }
    only_exact = [check.name for check in case.checks] == ["exact"] and isinstance(case.expected, str)
    only_exact &= "expected" in fields
    if case.error and room:
        lines = why.split("\n", _ERROR_LINES - 1)
        fields["why"] = "\n".join(_one_line(line, room * (2 if at else 6)) for at, line in enumerate(lines))
    elif case.error or not only_exact:
        fields["why"] = _one_line(why, room and room * 2)
    elif trials := phrases.trials_line(case):  # the two texts say the rest
        fields["why"] = trials
    if changed:
        # Many cases share one changed prompt, which is shown once.
        lines = changed.split("\n")
        fields["changed"] = (
            "\n".join(_one_line(line, room) for line in lines)
            if changed not in seen
            else f"{lines[0].rstrip(':')}, as above"
        )
        seen.add(changed)
    if case.log and room is None:
        fields["printed"] = case.log
    say(textwrap.indent(phrases.lay_out(fields), "  "))


def _fit_dialogue(transcript: str, room: int | None) -> str:
    """A line for each speech; of many, the last."""
    if room is None:
        return transcript
    speeches = [_one_line(speech.replace("\n  ", "\n"), room) for speech in re.split(r"\n(?!  )", transcript)]
    hidden = len(speeches) - _SPEECHES
    return "\n".join([f"... {hidden} earlier, in the report", *speeches[hidden:]] if hidden > 1 else speeches)


def _is_yes_or_no(metric: str) -> bool:
    """The mean of such a check adds little to the score, so it is left to the page."""
    from casewatch.checks import KINDS

    if metric in KINDS:
        return "graded" not in KINDS[metric].traits
    return metric in ("exact", "rubric") or metric.startswith("not_")


def _suite_lines(run: Run, suite: SuiteResult, width: int, verbose: bool) -> Iterator[str]:
    tags = sorted(suite.tags.items(), key=lambda pair: pair[1].score)
    cells = [
        f"{name} {tag.passed}/{tag.total} {percent(tag.score)}"
        + f" ({plural(tag.errors, 'error')})" * bool(tag.errors)
        + ("" if tag.minimum is None else f" (min {percent(tag.minimum)})")
        for name, tag in (tags if verbose else tags[:_TAGS])
    ]
    yield from _packed("tags:", cells + [f"and {len(tags) - len(cells)} more"] * (len(tags) > len(cells)), width)
    metrics = phrases.check_metrics(suite)
    cells = [
        f"{name} {value:.4g}" + (f" (min {suite.minimums[name]:g})" if name in suite.minimums else "")
        for name, value in metrics.items()
        if verbose or name in suite.minimums or not _is_yes_or_no(name)
    ]
    yield from _packed("metrics:", cells, width)
    yield from phrases.comparison_lines(run, suite)
    for role, usage in phrases.list_usage(suite):
        if role == "system" or usage.calls or usage.cached or usage.recorded:
            yield phrases.usage_line(role, usage, run)
    if suite.calibration:
        yield suite.calibration
    if run.scope != "filtered":
        yield phrases.freshness(run, suite)[0]


def _packed(label: str, cells: list[str], width: int) -> Iterator[str]:
    line = label
    for number, cell in enumerate(cells, 1):
        if len(line) + len(cell) + 4 > width and line != label:
            yield line
            line = " " * len(label)
        line += f" {cell}{',' * (number < len(cells))}"
    if cells:
        yield line
