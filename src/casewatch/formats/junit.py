"""JUnit XML, as CI services read it. Whatever text goes in, the file parses."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from casewatch.redaction import redact

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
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
    root = ElementTree.Element("testsuites", _totals(name, everything))
    seen: Counter[tuple[str, str]] = Counter()
    for suite in suites:
        parent = ElementTree.SubElement(root, "testsuite", _totals(suite.name, suite.cases))
        for case in suite.cases:
            # GitLab drops a test whose name it has seen, even if that one failed.
            seen[suite.name, case.name] += 1
            nth = seen[suite.name, case.name]
            _add(parent, suite.name, case._replace(name=f"{case.name} ({nth})") if nth > 1 else case)
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document + b"\n"


def _add(parent: ElementTree.Element, suite: str, case: JunitCase) -> None:
    element = ElementTree.SubElement(parent, "testcase", classname=_text(suite), name=_text(case.name))
    if case.seconds is not None:
        element.set("time", f"{case.seconds:.3f}")
    if case.file:
        element.set("file", _text(case.file))
    if case.outcome:
        # Some services show only the body, and some only the attribute.
        outcome = ElementTree.SubElement(element, case.outcome, message=_text(case.message))
        outcome.text = _text(case.details or case.message)
    elif case.details:
        ElementTree.SubElement(element, "system-out").text = _text(case.details)


def _totals(name: str, cases: Iterable[JunitCase]) -> dict[str, str]:
    outcomes: Counter[str] = Counter(case.outcome or "pass" for case in cases)
    counts = {attribute: str(outcomes[outcome]) for outcome, attribute in _COUNTS.items()}
    return {"name": _text(name), "tests": str(outcomes.total()), **counts}


def _text(text: str) -> str:
    return _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], redact(text))
