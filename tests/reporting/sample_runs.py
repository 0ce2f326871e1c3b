"""Runs built in process, for tests of the reports alone."""

from hypothesis import strategies as st

from casewatch.core.model import Step, ToolCall
from casewatch.core.results import (
    Before,
    CheckResult,
    Flags,
    Grading,
    Reason,
    Result,
    Run,
    SuiteResult,
    TagScore,
    Trial,
    Usage,
)

AWKWARD = [
    *("</td><script>window.ran=1</script>", "</script>", "<!--", "-->", "<!--<script>", "<img src=x onerror=ran=1>"),
    *("<!-- data -->", "</details>", "]]>", "&amp;", "{{ 6*7 }}", '"', "'", "=1+1", "[red]", "\x1b[31m", "\0"),
    *("@team", "#12", "GH-12", "deadbeef", "https://example.com", "www.example.com", "www.", "a@example.com"),
    *("[a](b)", "![a](b)", "**b**", "_i_", "~~s~~", "$x$", ":smile:", "# ", "- ", "1. ", "> ", "/close"),
    *("::error::", "##[error]", "`", "``", "```", "`" * 90, "~~~", "|", "\\|", "\\", "\n", "\n\n", "\r", "\r\n"),
    *(" ", "    ", "\t", "\u2028", "\u202e", "\uffff", "é", "日本", "🙂"),
]
texts = st.lists(st.sampled_from(AWKWARD) | st.text(min_size=1, max_size=4), min_size=1, max_size=6).map("".join)


def case(id, status="pass", **fields):
    """A failing case has a failed `exact`."""
    passed = status == "pass"
    usual = {
        "file": f"evals/s/{id}.yaml",
        "score": float(passed),
        "draft": False,
        "flaky": False,
        "tags": (),
        "input": "question",
        "expected": "right",
        "output": None if status == "error" else "right" if passed else "wrong",
        "error": "system: timed out" if status == "error" else None,
        "trials": 1,
        "checks": (CheckResult("exact", passed, float(passed), "the reason", skipped=status == "error"),),
    }
    return Result(id=id, status=status, **usual | fields)


def step(*messages, **fields):
    """Each message is a mapping, or a role and a text."""
    messages = [each if isinstance(each, dict) else {"role": each[0], "content": each[1]} for each in messages]
    usual = {"model": "small", "server": "127.0.0.1", "response": "a reply", "cached": False}
    return Step(request={"messages": messages, **fields.pop("settings", {})}, **usual | fields)


def trial(status, output, **fields):
    return Trial(status=status, output=output, **{"error": None, "checks": ()} | fields)


def suite(cases, status="BLOCK", **fields):
    gated = [each.status for each in cases if not each.draft]
    usual = {
        "name": "s",
        "score": gated.count("pass") / max(len(gated), 1),
        "total": len(gated),
        "passed": gated.count("pass"),
        "failed": gated.count("fail"),
        "errors": gated.count("error"),
        "interval": (0.1, 0.9),
        "threshold": 0.8,
        "tags": {},
        "metrics": {},
        "system": Usage(name="python app.py:answer", fingerprint=None),
    }
    return SuiteResult(status=status, cases=tuple(cases), **usual | fields)


def run_of(*suites, **fields):
    """It has the status of its first suite."""
    reasons = tuple(Reason("rule", s.name, "a rule failed", s.status) for s in suites if s.status != "PASS")
    usual = {"status": suites[0].status, "reasons": reasons, "started": "2027-01-02T09:00:00.000000Z"}
    return Run(suites=suites, **usual | fields)


def run_saying(text):
    """A red run with this text wherever a user's text can be."""
    failed = case(
        text,
        "fail",
        **dict.fromkeys(("file", "input", "expected", "output", "source", "notes", "context", "reasoning"), text),
        tags=(text,),
        checks=(CheckResult(text, False, 0.0, text, text),),
        tool_calls=(ToolCall(text, text),),
        grading=Grading(text, text, text),
        before=Before("pass", f"old {text}"),
    )
    whole = suite(
        [failed],
        name=text,
        tags={text: TagScore(0.0, 1, 0, (0.0, 0.8))},
        metrics={text: 0.0},
        calibration=text,
        system=Usage(name=text, fingerprint=None, model=text),
        grader=Usage(name=text, fingerprint=None, recorded=text),
    )
    reasons = (Reason("rule", text, text, "BLOCK"),)
    return run_of(whole, suite([case("fine")], "PASS"), reasons=reasons, notes=(text,), flags=Flags(grader_model=text))
