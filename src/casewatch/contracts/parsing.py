"""A contract's text to a Contract, with everything that is wrong with it and the lints of `validate`."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, get_args

from msgspec import UNSET

from casewatch.contracts.model import STANDARD_ENVIRONMENTS, Condition, Contract, PolicyRule, Source, camel
from casewatch.core.errors import Problem, UsageError, suggest
from casewatch.core.files import read_text
from casewatch.core.rules import Operator
from casewatch.core.values import Json, KeyPath, dotted, is_number
from casewatch.formats.documents import Document, parse_document

_COMPOUND = (
    "required_evals on_violation allow_missing_baseline max_delta eval_name run_id not_equals has_header results_path"
    " allow_missing_values"
)
_SNAKE = {camel(key): key for key in _COMPOUND.split()}
_USERS_OWN_KEYS = ("metadata", "environments")


class Finding(NamedTuple):
    code: str
    path: str
    problem: Problem

    def as_json(self) -> Json:
        return {"path": self.path, "message": self.problem.message, "code": self.code, "line": self.problem.line}


class Inspection(NamedTuple):
    contract: Contract | None  # None where it cannot be applied
    errors: list[Finding]
    warnings: list[Finding]


class _ContractDocument(Document):
    """Takes keys in either spelling, and places each finding at the key as it was typed."""

    def __init__(self, source: Document) -> None:
        super().__init__(None, source.file, source.text)
        self.findings = [Finding("invalid", "", problem) for problem in source.problems]
        self.typed: dict[KeyPath, KeyPath] = {}
        self.value = self._normalize_keys(source.value, (), ())

    def finding(self, path: KeyPath, message: str, code: str) -> Finding:
        typed = self.typed.get(path, path)
        return Finding(code, dotted(typed), Problem(message, self.file, self._find(typed)[0]))

    def refuse(self, path: KeyPath, message: str, code: str = "invalid") -> None:
        self.findings.append(self.finding(path, message, code))
        self.problems.append(self.findings[-1].problem)

    def _suggest_value(self, path: KeyPath, value: str, choices: list[str]) -> str:
        if path[-1:] == ("operator",):  # the nearest spelling of "=>" is ">", which is another rule
            return f"; choose from {', '.join(get_args(Operator))}, in quotes"
        return suggest(value, choices)

    def _normalize_keys(self, value: Json, path: KeyPath, typed: KeyPath) -> Json:
        self.typed[path] = typed
        parent = path[-1] if path else None
        if isinstance(value, list):
            return [self._normalize_keys(item, (*path, index), (*typed, index)) for index, item in enumerate(value)]
        if isinstance(value, dict):
            mapping = {}
            for key, item in value.items():
                name = _SNAKE[key] if key in _SNAKE and parent not in _USERS_OWN_KEYS else key
                if name in mapping:
                    self.refuse((*path, name), f'"{name}" and "{camel(name)}" are the same key; keep one')
                mapping[name] = self._normalize_keys(item, (*path, name), (*typed, key))
            return mapping
        if isinstance(value, str) and parent in ("threshold", "max_delta"):
            with suppress(ValueError):
                return float(value)  # `.5` and `+5` are numbers in the YAML that Geval reads
        if isinstance(value, float):
            return int(value) if value.is_integer() and path == ("version",) else float(value)
        return value


def parse_contract(text: str, name: str = "contract.yaml", *, for_suite: bool = False) -> Contract:
    """YAML where `name` ends in .yaml or .yml, and otherwise JSON. Raises UsageError with every problem."""
    document, contract = _read(text, name, for_suite)
    if contract is None or document.findings:
        raise UsageError(*(finding.problem for finding in document.findings))
    return contract


def load_contract(path: str | Path) -> Contract:
    return parse_contract(read_text(path), str(path))


def inspect_contract(path: str | Path) -> Inspection:
    """What `validate` reports: the faults that stop a check, and those that only deserve a look."""
    try:
        document, contract = _read(read_text(path), str(path), for_suite=False)
    except UsageError as error:
        return Inspection(None, [Finding("unreadable", "", problem) for problem in error.problems], [])
    if contract is None:
        return Inspection(None, document.findings, [])
    names = [required.name for required in contract.required_evals]
    for index, name in enumerate(names):
        if name in names[:index]:
            message = f'the eval "{name}" is listed twice; join its rules'
            document.refuse(("required_evals", index, "name"), message, "duplicate_eval_name")
    warnings = [document.finding(*warning) for warning in _find_warnings(contract)]
    return Inspection(None if document.findings else contract, document.findings, warnings)


def outline_contract(contract: Contract) -> Json:
    """Geval's summary of a valid contract."""
    kind = "policy-based" if contract.policy else "eval-based"
    outline: Json = {"name": contract.name, "environment": contract.environment, "type": kind}
    if contract.required_evals:
        outline["requiredEvals"] = len(contract.required_evals)
        outline["totalRules"] = sum(len(required.rules) for required in contract.required_evals)
    if contract.policy:
        outline["policyRules"] = len(list(policy_rules(contract)))
        outline["environments"] = list(contract.policy.environments)
    return outline


def unknown_environment(contract: Contract, environment: str) -> str | None:
    """Why a check in this environment would skip rules that were meant for it, if it would."""
    if not contract.policy or not (named := contract.policy.environments) or environment in named:
        return None
    if {environment, *named} <= set(STANDARD_ENVIRONMENTS) and (contract.policy.rules or contract.required_evals):
        return None  # no slip: the contract has nothing more to say about this one
    return f'the policy has no environment "{environment}"{suggest(environment, named)}'


def policy_rules(contract: Contract) -> Iterator[tuple[KeyPath, PolicyRule]]:
    if policy := contract.policy:
        yield from ((("policy", "rules", index), rule) for index, rule in enumerate(policy.rules))
        for name, environment in policy.environments.items():
            for index, rule in enumerate(environment.rules):
                yield ("policy", "environments", name, "rules", index), rule


def comparisons(contract: Contract) -> Iterator[Condition]:
    yield from (rule for required in contract.required_evals for rule in required.rules)
    yield from (rule.when.eval for _, rule in policy_rules(contract) if rule.when.eval)


def _read(text: str, name: str, for_suite: bool) -> tuple[_ContractDocument, Contract | None]:
    document = _ContractDocument(parse_document(text, name))
    contract = document.convert(document.value, Contract)
    if contract:
        _check_rules(document, contract)
        _check_policy(document, contract, for_suite)
        for block, source in contract.sources.blocks.items():
            _check_source(document, source, ("sources", block))
    return document, contract


def _check_rules(document: _ContractDocument, contract: Contract) -> None:
    if not contract.required_evals and not contract.policy:
        document.refuse((), 'a contract needs "required_evals" or a "policy"; this one would pass anything')
    for index, required in enumerate(contract.required_evals):
        if not required.rules:
            document.refuse(("required_evals", index, "rules"), f'the eval "{required.name}" needs at least one rule')
        for position, rule in enumerate(required.rules):
            _check_comparison(document, rule, ("required_evals", index, "rules", position))


def _check_comparison(document: _ContractDocument, rule: Condition, path: KeyPath) -> None:
    if rule.baseline == "fixed" and rule.threshold is None:
        document.refuse(path, f'the fixed rule on "{rule.metric}" needs a "threshold"', "missing_threshold")
    for key, number in (("threshold", rule.threshold), ("max_delta", rule.max_delta)):
        if number is not None and not math.isfinite(number):
            document.refuse((*path, key), f'"{key}" should be a finite number, but is {number}')


def _check_policy(document: _ContractDocument, contract: Contract, for_suite: bool) -> None:
    environments = contract.policy.environments if contract.policy else {}
    if contract.environment not in (known := (*STANDARD_ENVIRONMENTS, *environments)):
        message = f'"environment" cannot be "{contract.environment}"{suggest(contract.environment, known)}'
        document.refuse(("environment",), message)
    if contract.policy and not contract.policy.rules and not environments and not contract.required_evals:
        document.refuse(("policy",), 'the policy needs "rules" or "environments"; this one would pass anything')
    for path, rule in policy_rules(contract):
        when, signal = (*path, "when"), rule.when.signal
        if (rule.when.eval is None) == (signal is None):
            document.refuse(when, '"when" needs either "eval" or "signal", and not both')
        elif rule.when.eval:
            _check_comparison(document, rule.when.eval, (*when, "eval"))
        elif for_suite:
            document.refuse((*when, "signal"), "a suite's gate has no signals; apply this with: casewatch check")
        elif signal and (signal.operator is None) != (signal.value is None):
            document.refuse((*when, "signal"), 'give both "operator" and "value", or neither to test for presence')
        elif signal and signal.operator not in (None, "==", "!=") and not is_number(signal.value):
            document.refuse((*when, "signal", "value"), f'"{signal.operator}" needs a number as its "value"')
    if for_suite and (unknown := unknown_environment(contract, contract.environment)):
        document.refuse(("policy", "environments"), f'{unknown} (the key "environment" chooses one)')


def _check_source(document: _ContractDocument, source: Source, path: KeyPath) -> None:
    if not source.metrics:
        document.refuse((*path, "metrics"), "a source needs at least one metric")
    names = [column.name for column in source.columns]
    for index, column in enumerate(source.columns):
        if column.name in names[:index]:
            message = f'two metrics are named "{column.name}"; give one another name with "as"'
            document.refuse((*path, "metrics", index), message, "duplicate_metric_name")
        if column.filter and column.filter.equals is UNSET and column.filter.not_equals is UNSET:
            document.refuse((*path, "metrics", index, "filter"), 'a filter needs "equals" or "not_equals"')
    for key, mark in (("delimiter", source.csv.delimiter), ("quote", source.csv.quote)):
        if mark is not None and (len(mark) != 1 or mark in "\r\n" or (key, mark) == ("quote", " ")):
            document.refuse((*path, "csv", key), f'"{key}" should be one character; write a tab as "\\t", in quotes')
    if source.csv.quote == (source.csv.delimiter or ","):
        document.refuse((*path, "csv"), '"delimiter" and "quote" must differ')


def _find_warnings(contract: Contract) -> Iterator[tuple[KeyPath, str, str]]:
    for index, required in enumerate(contract.required_evals):
        for position, rule in enumerate(required.rules):
            path = ("required_evals", index, "rules", position)
            if rule.max_delta == 0:
                yield path, f'"{rule.metric}" has a max_delta of 0, so any noise violates it', "zero_tolerance"
            elif rule.max_delta is None and rule.baseline != "fixed" and rule.operator not in ("==", "!="):
                yield path, f'"{rule.metric}" has no max_delta, so any noise violates it', "missing_max_delta"
    if contract.environment == "production" and not contract.description:
        yield ("description",), "a production contract should have a description", "missing_description"
