"""JUnit XML, as CI services read it. Whatever text goes in, the file parses."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from casewatch.core.redaction import redact

# Built as text: ElementTree takes twice as long, and lets through characters that XML cannot hold.
_SPECIAL = re.compile(r'[&<>"\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]')
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\r": "&#13;"}
_COUNTS = {"failure": "failures", "error": "errors", "skipped": "skipped"}


class JunitCase(NamedTuple):
    name: str
    outcome: Literal["failure", "error", "skipped"] | None = None  # None is a pass
    message: str = ""  # one line
    details: str = ""  # under the outcome; for a pass, its output
    seconds: float | None = None
    file: str | None = None


class JunitSuite(NamedTuple):
    name: str
    cases: Sequence[JunitCase]


def junit_xml(suites: Sequence[JunitSuite], name: str = "casewatch") -> bytes:
    everything = [case for suite in suites for case in suite.cases]
    lines = ['<?xml version="1.0" encoding="utf-8"?>', f"<testsuites {_totals(name, everything)}>"]
    seen: dict[tuple[str, str], int] = {}
    for suite in suites:
        lines.append(f"  <testsuite {_totals(suite.name, suite.cases)}>")
        classname = _attribute(suite.name)
        for case in suite.cases:
            # GitLab drops a test whose name it has seen, even if that one failed.
            nth = seen[suite.name, case.name] = seen.get((suite.name, case.name), 0) + 1
            lines.append(_testcase(classname, case._replace(name=f"{case.name} ({nth})") if nth > 1 else case))
        lines.append("  </testsuite>")
    return "\n".join([*lines, "</testsuites>\n"]).encode()


def _testcase(classname: str, case: JunitCase) -> str:
    time = f' time="{case.seconds or 0:.3f}"'  # dorny/test-reporter reads an absent time as NaN
    file = f' file="{_attribute(case.file)}"' if case.file else ""
    start = f'    <testcase classname="{classname}" name="{_attribute(case.name)}"{time}{file}'
    if case.outcome:
        # Some services show only the body, and some only the attribute.
        body = _text(case.details or case.message)
        return f'{start}><{case.outcome} message="{_attribute(case.message)}">{body}</{case.outcome}></testcase>'
    return f"{start}><system-out>{_text(case.details)}</system-out></testcase>" if case.details else f"{start} />"


def _totals(name: str, cases: Sequence[JunitCase]) -> str:
    outcomes: Counter[str] = Counter(case.outcome or "pass" for case in cases)
    counts = " ".join(f'{attribute}="{outcomes[outcome]}"' for outcome, attribute in _COUNTS.items())
    seconds = sum(case.seconds or 0 for case in cases)
    return f'name="{_attribute(name)}" tests="{outcomes.total()}" {counts} time="{seconds:.3f}"'


def _attribute(text: str) -> str:
    return _text(text).replace("\n", "&#10;").replace("\t", "&#9;")


def _text(text: str) -> str:
    return _SPECIAL.sub(_escape, redact(text))


def _escape(found: re.Match[str]) -> str:
    return _ENTITIES.get(found[0]) or ascii(found[0])[1:-1]
