"""What the page shows inside an opened case, cut to size: how a step changed, the steps, the trials and the log."""

import difflib

from casewatch.core.model import Step
from casewatch.core.results import Result, Trial
from casewatch.core.values import Json, as_text, encode
from casewatch.core.words import plural
from casewatch.reporting import phrases
from casewatch.reporting.differences import count_shared_ends, count_shared_start
from casewatch.reporting.excerpts import clip

_ROOMS = (20_000, 2000, 200)  # characters for each text: the first at which a case's details fit _MOST_BYTES
_MOST_BYTES = 300_000
_MOST_STEPS, _MOST_MESSAGES, _MOST_TRIALS = 200, 50, 100
_MOST_COMPARED = 2000  # lines, between the first change and the last


def describe_difference(case: Result, room: int) -> Json:
    """A title, and blocks in order: text that stayed, or a pair of old and new."""
    if not (found := case.difference):
        return None
    before, now = found.before, found.now or ""
    if found.what == "response":
        title = f"step {found.step} sent the same request, and the model now answers otherwise"
        return {"step": found.step, "title": title, "now": clip(now, room)}
    if found.what in ("model", "request") and before not in (None, now):
        title = f"step {found.step}'s {'model' if found.what == 'model' else 'prompt'} changed"
        return {"step": found.step, "title": title, "blocks": _fit(_compare(before or "", now), room)}
    step = None if found.what == "removed" else found.step
    return {"step": step, "title": clip(phrases.difference_lines(case)[0], room)}


def _compare(before: str, now: str) -> list[tuple[str, str]]:
    """Runs of lines, old and new. The texts are compared whole, since clipping them first could cut off the change."""
    old, new = before.split("\n"), now.split("\n")
    start, end = count_shared_ends(old, new)
    a, b = old[start : len(old) - end], new[start : len(new) - end]
    middle = [(a, b)]
    if max(len(a), len(b)) <= _MOST_COMPARED:
        middle = [(a[i:j], b[k:n]) for _, i, j, k, n in difflib.SequenceMatcher(None, a, b).get_opcodes()]
    runs = [(old[:start], new[:start]), *middle, (old[len(old) - end :], new[len(new) - end :])]
    return [(_join(gone), _join(came)) for gone, came in runs if gone or came]


def _join(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _fit(runs: list[tuple[str, str]], room: int) -> list[Json]:
    blocks: list[Json] = []
    left = room * 2
    for at, (old, new) in enumerate(runs):
        if left < 0 and (more := sum(gone != came for gone, came in runs[at:])):
            return [*blocks, f"… [{plural(more, 'more change')}]"]
        if old == new:
            blocks.append(_clip_middle(old, room // 10))
        else:
            start, end = count_shared_ends(old, new)
            first, last = _clip_middle(old[:start], room // 10), _clip_middle(old[len(old) - end :], room // 10)
            blocks.append([first + clip(side[start : len(side) - end], room // 2) + last for side in (old, new)])
        left -= len(encode(blocks[-1]))
    return blocks


def _clip_middle(text: str, keep: int) -> str:
    hidden = len(text) - 2 * keep
    return text if hidden < 40 else f"{text[:keep]} … [{plural(hidden, 'more character')}] … {text[-keep:]}"


def has_details(case: Result) -> bool:
    return bool(case.steps or case.all_trials or case.log)


def encode_details(case: Result) -> bytes:
    """Only the trial that the case shows comes with its steps and its log."""
    for room in _ROOMS:
        log = case.log if not case.log or len(case.log) <= room else f"… {case.log[-room:]}"
        trials = [_describe_trial(trial, min(room, 2000)) for trial in case.all_trials[:_MOST_TRIALS]]
        steps = _describe_steps(case.steps[:_MOST_STEPS], room)
        data = encode({"steps": steps, "stepCount": len(case.steps), "trials": trials, "log": log})
        if len(data) <= _MOST_BYTES:
            break
    return data


def _describe_trial(trial: Trial, room: int) -> Json:
    unmet = (phrases.describe_failure(check) for check in trial.checks if not (check.passed or check.skipped))
    calls = (f"{call.name}({as_text(call.args)})" for call in trial.tool_calls)
    output = None if trial.output is None else clip(trial.output or "\n".join(calls), room)
    return {"status": trial.status, "output": output, "why": clip(trial.error or " · ".join(unmet), min(room, 300))}


def _describe_steps(steps: tuple[Step, ...], room: int) -> list[Json]:
    """An agent sends its whole conversation at every step, so each step lists only what it adds to an earlier one."""
    described = []
    latest: dict[bytes, tuple[int, list[Json], str]] = {}  # by first message, since conversations may take turns
    for number, step in enumerate(steps, 1):
        messages = step.request["messages"]
        settings = {name: value for name, value in step.request.items() if name != "messages"}
        settings_text = "\n".join(f"{name}: {as_text(value)}" for name, value in settings.items())
        earlier, said, old_settings = latest.get(opening := encode(messages[:1]), (0, [], ""))
        shared = min(count_shared_start(said, messages), max(len(messages) - 1, 0))
        reply = _as_message(step)
        latest[opening] = number, [*messages, reply], settings_text
        described.append(
            {
                "model": clip(step.model, 200),
                "served": step.served_as and clip(step.served_as, 200),
                "server": clip(step.server, 200),
                "shared": [shared, earlier],
                "skipped": max(len(messages) - shared - _MOST_MESSAGES, 0),
                "messages": [_describe_message(message, room) for message in messages[shared:][-_MOST_MESSAGES:]],
                "settings": None if settings_text and settings_text == old_settings else clip(settings_text, room),
                "reply": _describe_message(reply, room),
                "error": step.error and clip(step.error, room),
                "unread": step.unread,
                "cached": step.cached,
                "tokens": [step.input_tokens, step.output_tokens],
                "cost": step.cost,
                "latency": step.latency_ms,
            }
        )
    return described


def _as_message(step: Step) -> Json:
    """Its response, as a later request would quote it."""
    calls = [{"name": call.name, "args": call.args} for call in step.tool_calls]
    return {"role": "assistant", "content": step.response} | ({"tool_calls": calls} if calls else {})


def _describe_message(message: Json, room: int) -> Json:
    """Who speaks, the text, and the tool calls."""
    speaker = f"result of {message['name']}" if message.get("name") else message["role"]
    calls = "\n".join(f"{call['name']}({as_text(call['args'])})" for call in message.get("tool_calls", ()))
    return clip(speaker, 200), clip(as_text(message["content"]), room), clip(calls, room)
