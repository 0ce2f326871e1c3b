"""A verdict as JUnit XML."""

from casewatch.contracts.checking import Verdict
from casewatch.contracts.decision import WHOLE_EVAL, rule_in_words
from casewatch.contracts.formatting import subject
from casewatch.core.results import Status, worst


def verdict_junit(verdict: Verdict) -> bytes:
    """A test for each rule and for the policy. The file has a failure exactly when the verdict is not PASS."""
    from casewatch.formats.junit import JunitCase, JunitSuite, junit_xml

    def case(name: str, status: Status, message: str, warning: bool = False) -> JunitCase:
        if status == "PASS" and not warning:
            return JunitCase(name, details=message)
        return JunitCase(name, "failure" if status != "PASS" and verdict.status != "PASS" else "skipped", message)

    suites = []
    for decision in verdict.decisions:
        cases = []
        for one in decision.outcomes:
            rule = "is present" if one.rule.metric == WHOLE_EVAL else rule_in_words(one.rule)
            message = one.explanation if one.met else f"[{one.action}] {one.explanation}"
            cases.append(case(f"{subject(one, decision)}: {rule}", one.status, message, warning=not one.met))
        if decision.contract.policy:
            steps = [step for step in decision.policy if step.result != "no match"]
            message = "; ".join(step.explanation for step in steps) or "no policy rule matched"
            cases.append(case("policy", worst(step.status for step in steps), message))
        suites.append(JunitSuite(decision.contract.name, cases))
    if verdict.review:
        suites.append(JunitSuite("review", [case(verdict.review.decision, verdict.status, verdict.summary)]))
    return junit_xml(suites)


def error_junit(message: str) -> bytes:
    from casewatch.formats.junit import JunitCase, JunitSuite, junit_xml

    return junit_xml([JunitSuite("casewatch", [JunitCase("check", "error", message)])])
