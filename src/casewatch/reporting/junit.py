"""`junit.xml`: a test for the gate and one for each case. It holds a failing test exactly when the run is red."""

from typing import Literal

from casewatch.core.results import Result, Run, SuiteResult
from casewatch.core.words import plural
from casewatch.formats.junit import JunitCase, JunitSuite, junit_xml
from casewatch.reporting import excerpts, phrases

MOST_BYTES = 29_000_000  # GitLab reads no file of 30 MB
_DETAIL = 3_000_000  # characters of input and output in all; escaping can make six bytes of one
_ROOM = 2000


def junit_report(run: Run) -> bytes:
    suites = [JunitSuite(suite.name, _tests(run, suite, _DETAIL // len(run.suites))) for suite in run.suites]
    total = listed = sum(len(suite.cases) for suite in suites)
    while len(document := junit_xml([_gate(run, total - listed), *suites])) > MOST_BYTES and listed:
        suites = [JunitSuite(name, tests[: len(tests) * 2 // 3]) for name, tests in suites]  # passes go first
        listed = sum(len(suite.cases) for suite in suites)
    return document


def _gate(run: Run, unlisted: int) -> JunitSuite:
    reasons = [
        excerpts.clip(f"{reason.suite}: {reason.message}" if reason.suite else reason.message, _ROOM)
        for reason in excerpts.worst_first(run, run.reasons)[:100]
    ]
    lines = [
        f"{run.status}: {excerpts.headline(run)}",
        *reasons,
        *(f"{suite.name}: {phrases.score_line(run, suite)}" for suite in run.suites),
        phrases.partial_line(run),
        f"To keep this file small enough, it leaves out {plural(unlisted, 'case')}." if unlisted else None,
    ]
    test = JunitCase("gate", details="\n".join(filter(None, lines)))
    if run.status != "PASS":
        message = _one_line(f"{run.status}: {'; '.join(reasons)}")
        test = test._replace(outcome="error" if run.status == "ERROR" else "failure", message=message)
    return JunitSuite("casewatch", [test])


def _tests(run: Run, suite: SuiteResult, budget: int) -> list[JunitCase]:
    tests = []
    for group, case in excerpts.troubled(suite):
        if budget > 0:
            why, details = _one_line("; ".join(phrases.why(case))), excerpts.case_text(run, suite, case, _ROOM)
            budget -= len(why) + len(details)
        else:
            why, details = "see results.json", ""
        outcome: Literal["failure", "error", "skipped"] = "error" if case.status == "error" else "failure"
        if case.draft or suite.status not in ("BLOCK", "ERROR"):
            # Neither a pass, which would be untrue, nor a failure, which would turn some services red.
            outcome, group = "skipped", f"{group}, not blocking"
        tests.append(JunitCase(case.id, outcome, f"{group}: {why}", details, _seconds(case), case.file))
    passes = (case for case in suite.cases if case.status == "pass")
    return tests + [JunitCase(case.id, seconds=_seconds(case)) for case in passes]


def _seconds(case: Result) -> float | None:
    return None if case.latency_ms is None else case.latency_ms / 1000


def _one_line(text: str) -> str:
    return excerpts.clip(text, 300).replace("\n", " ")
