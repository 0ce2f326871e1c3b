"""`pytest --casewatch`: a test for each case and one for each gate, all judged by a single run.

Every pytest in the environment loads this module, so the rest of casewatch is imported only once it is asked for.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from casewatch.core.model import Case, Suite
    from casewatch.core.project import Project
    from casewatch.core.results import Result, Run, SuiteResult


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--casewatch", action="store_true", help="Run the cases in evals/ as tests, and judge each gate.")


def pytest_configure(config: pytest.Config) -> None:
    if not config.getoption("casewatch"):
        return
    if config.getoption("dist", "no") != "no":
        raise pytest.UsageError(
            "--casewatch makes one run, whose calls are concurrent already, and cannot be split by xdist; add -n 0"
        )
    config.addinivalue_line("markers", "casewatch: a case or a gate of casewatch")
    config.pluginmanager.register(Evals(), "casewatch-evals")


class Evals:
    """The hooks that act once `--casewatch` is given, and the run that the tests share."""

    def __init__(self) -> None:
        self.files: dict[Path, list[tuple[Suite, Case | None]]] = {}  # None stands for the gate
        self.run: Run | None = None
        self.results: dict[tuple[str, str], Result] = {}
        self.judged: dict[str, SuiteResult] = {}  # the suites whose gate is both judged and among the tests
        self._met_a_file = False

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        from casewatch.core.errors import UsageError
        from casewatch.core.project import find_project
        from casewatch.core.settings import SUITE_FILE

        here = session.config.invocation_params.dir
        paths = [Path(os.path.abspath(here / word.partition("::")[0])) for word in session.config.args]
        try:
            self.project = find_project(next((path for path in paths if "evals" in path.parts), here))
            self.suites = _load(self.project, report=not session.config.option.collectonly)
        except UsageError as error:
            raise pytest.UsageError(_inert(str(error))) from None
        for suite in self.suites:
            self.files[self.project.root / suite.folder / SUITE_FILE] = [(suite, None)]
            for case in suite.cases:
                self.files.setdefault(self.project.root / case.file, []).append((suite, case))
        self._wanted = {*self.files, *(folder for path in self.files for folder in path.parents)}
        evals = self.project.root / "evals"
        if not any(path.is_relative_to(evals) or evals.is_relative_to(path) for path in paths):
            session.config.args.append(os.path.relpath(evals, here))  # pytest refuses a path with [ in it

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """`norecursedirs` must not hide cases, say in a folder named build."""
        return False if collection_path in self._wanted else None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        if file_path not in self.files:
            return None
        self._met_a_file = True
        return EvalFile.from_parent(parent, path=file_path, evals=self)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        """The run comes before the first test, out of reach of its fixtures and its time limit."""
        import casewatch

        option = session.config.option
        if option.collectonly or option.setuponly or (session.testsfailed and not option.continue_on_collection_errors):
            return
        if not self._met_a_file:
            raise pytest.UsageError(f"--casewatch: these paths hold no case of {self.project.root / 'evals'}")
        tests = [item for item in session.items if isinstance(item, EvalTest)]
        if not tests:
            return
        gates = {test.suite.name for test in tests if not test.case and _is_gated(test.suite)}
        chosen: dict[str, set[str]] = {test.suite.name: set() for test in tests}
        for test in tests:
            if test.case:
                chosen[test.suite.name].add(test.case.id)
        # A gate that is selected without any of its cases asks for all of them.
        if gates and all(len(chosen.get(suite.name, ())) in (0, len(suite.cases)) for suite in self.suites):
            targets = list(chosen) if len(chosen) < len(self.suites) else []
        elif not (targets := [f"{name}/{case}" for name, cases in chosen.items() for case in cases]):
            return
        try:
            self.run = run = casewatch.run(*targets, root=self.project.root)
        except casewatch.UsageError as error:
            raise pytest.UsageError(_inert(str(error))) from None
        self.results = {(suite.name, case.id): case for suite in run.suites for case in suite.cases}
        self.judged = {suite.name: suite for suite in run.suites if suite.name in gates and run.scope != "filtered"}

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        from casewatch.reporting import phrases

        if run := self.run:
            lines = [f"{suite.name}: {phrases.score_line(run, suite)}" for suite in run.suites]
            lines += filter(None, (*run.notes, phrases.partial_line(run)))
            lines.append(f"Report: {os.path.relpath(self.project.reports / 'latest' / 'report.html')}")
            terminalreporter.section("casewatch")
            terminalreporter.line(_inert("\n".join(lines)))


class EvalFile(pytest.File):
    def __init__(self, *, evals: Evals, **node: Any) -> None:
        super().__init__(**node)
        self.evals = evals

    def collect(self) -> Iterator[EvalTest]:
        for suite, case in self.evals.files[self.path]:
            name = _inert(case.id) if case else "gate"
            yield EvalTest.from_parent(self, name=name, evals=self.evals, suite=suite, case=case)


class EvalTest(pytest.Item):
    """A case or, without one, its suite's gate."""

    def __init__(self, *, evals: Evals, suite: Suite, case: Case | None, **node: Any) -> None:
        super().__init__(**node)
        self.evals, self.suite, self.case = evals, suite, case
        self.add_marker("casewatch")
        self.extra_keyword_matches.update(case.tags if case else ())

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.case.line - 1 if self.case else 0, f"{self.suite.name}: {self.name}"

    def runtest(self) -> None:
        run, judged = self.evals.run, self.evals.judged.get(self.suite.name)
        if self.case:
            _test_case(self.evals.results[self.suite.name, self.case.id], judged)
        elif not (run and judged):
            why = "only some cases were selected" if _is_gated(self.suite) else "every case is a draft"
            pytest.skip(f"the gate was not judged: {why}")
        # A reason that belongs to no suite in particular fails every gate.
        elif reasons := [r for r in run.reasons if r.status != "PASS" and r.suite in (judged.name, None)]:
            pytest.fail(_inert("\n".join(f"{reason.status}: {reason.message}" for reason in reasons)), pytrace=False)


def _load(project: Project, report: bool) -> list[Suite]:
    from casewatch.core.errors import UsageError
    from casewatch.core.results import failed_run
    from casewatch.loading.suites import load_suites
    from casewatch.reporting.files import write_reports
    from casewatch.runner.plan import find_empty_suites

    try:
        if problems := find_empty_suites(suites := load_suites(project)):
            raise UsageError(*problems)
    except UsageError as error:
        if report and (latest := project.reports / "latest").is_dir():
            write_reports(failed_run(error), latest)  # an earlier run's green report must not pass for this one's
        raise
    return suites


def _test_case(result: Result, judged: SuiteResult | None) -> None:
    from casewatch.reporting import phrases

    if result.status == "pass":
        return
    why = "\n".join(phrases.why(result))
    if result.draft or (judged and judged.status == "PASS"):
        pytest.xfail(_inert(f"{'a draft' if result.draft else 'the gate allows it'}: {why}"))
    # The first line is the one that pytest's summary shows.
    lines = [why.partition("\n")[0], phrases.lay_out(phrases.case_fields(result))]
    pytest.fail(_inert("\n".join(lines)), pytrace=False)


def _is_gated(suite: Suite) -> bool:
    return not all(case.draft for case in suite.cases)


def _inert(text: str) -> str:
    from casewatch.reporting.console import inert

    return inert(text)
