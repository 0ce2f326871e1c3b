"""`casewatch validate CONTRACT`."""

from casewatch.cli.output import print_as_is
from casewatch.contracts.model import Contract
from casewatch.contracts.parsing import Finding, inspect_contract, policy_rules
from casewatch.core.values import Json
from casewatch.core.words import plural
from casewatch.reporting.console import say


def validate_contract(path: str, strict: bool, as_json: bool) -> int:
    """0 if the contract is valid, and 1 if it is invalid or unreadable, as in Geval."""
    contract, errors, warnings = inspect_contract(path)
    if strict and warnings:
        contract, errors, warnings = None, errors + warnings, []
    if as_json:
        outline = {"contract": _outline(contract)} if contract else {}
        findings = {"errors": _listed(errors), "warnings": _listed(warnings)}
        print_as_is({"valid": contract is not None, "file": path, **findings, **outline})
        return int(contract is None)
    for finding in errors:
        say(str(finding.problem), "red")
    for finding in warnings:
        say(str(finding.problem._replace(message=f"warning: {finding.problem.message}")), "yellow")
    if contract:
        rules = sum(len(required.rules) for required in contract.required_evals) + len(list(policy_rules(contract)))
        say(f'{path}: the contract "{contract.name}" is valid, with {plural(rules, "rule")}', "green")
    else:
        say(f"{path} is not valid: {plural(len(errors), 'error')}", "red", bold=True)
    return int(contract is None)


def _listed(findings: list[Finding]) -> Json:
    return [
        {"path": path, "message": fault.message, "code": code, "line": fault.line} for code, path, fault in findings
    ]


def _outline(contract: Contract) -> Json:
    kind = "policy-based" if contract.policy else "eval-based"
    outline: Json = {"name": contract.name, "environment": contract.environment, "type": kind}
    if contract.required_evals:
        outline["requiredEvals"] = len(contract.required_evals)
        outline["totalRules"] = sum(len(required.rules) for required in contract.required_evals)
    if contract.policy:
        outline["policyRules"] = len(list(policy_rules(contract)))
        outline["environments"] = list(contract.policy.environments)
    return outline
