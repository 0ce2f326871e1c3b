"""`casewatch diff`, of results or of contracts, and `casewatch contract-diff`."""

import os
from typing import Any

import click

from casewatch.cli.contracts import ContractCommand, adapter_option, no_colour_option
from casewatch.cli.output import combine, json_option, print_as_is
from casewatch.contracts import UsageError, diff_contracts, diff_results, load_contract, load_results
from casewatch.contracts.decision import format_value
from casewatch.core import limits
from casewatch.core.values import Json, as_text
from casewatch.formats.documents import read_document
from casewatch.reporting.console import say

_COLOURS = {"regressed": "red", "improved": "green"}
_two_files = combine(
    click.argument("files", nargs=-1, metavar="[PREVIOUS CURRENT]"),
    click.option("-p", "--previous", metavar="FILE", help="The earlier file."),
    click.option("-c", "--current", metavar="FILE", help="The later file."),
    json_option,
    no_colour_option,
)


@click.command(cls=ContractCommand)
@_two_files
@click.option("--contract", metavar="FILE", help="Says how to read CSV and JSONL, and which way is better.")
@click.option("--lower-is-better", multiple=True, metavar="METRIC", help="A fall in this metric is an improvement.")
@click.option("--higher-is-better", multiple=True, metavar="METRIC", help="A rise in this metric is an improvement.")
@adapter_option
def diff_command(as_json: bool, contract: str | None, adapter: str | None, **given: Any) -> int:
    """Compare two results files, or two contracts.

    \b
    Examples:
      casewatch diff -p main.json -c results.json
      casewatch diff main.csv results.csv --contract contract.yaml
      casewatch diff old-contract.yaml contract.yaml

    Exit codes: 1 if a metric regressed or the contracts differ, 3 ERROR, and otherwise 0.
    """
    previous, current = _pair(given.pop("files"), given.pop("previous"), given.pop("current"))
    if _is_contract(previous) or _is_contract(current):
        return _compare_contracts(previous, current, as_json)
    terms = load_contract(contract) if contract else None
    before, after = (load_results(path, terms, adapter) for path in (previous, current))
    diff = diff_results(before, after, terms, **given)
    if as_json:
        print_as_is(diff)
    else:
        for changes in diff.diffs:
            say(changes.eval_name, bold=True)
            for one in changes.metrics:
                delta = "" if one.delta is None else f" ({round(one.delta, 12):+.6g})"
                values = f"{_value(one.previous)} → {_value(one.current)}{delta}"
                say(f"  {one.direction:9}  {one.metric}: {values}", _COLOURS.get(one.direction))
        say(diff.summary)
    return int(diff.stats["regressed"] > 0)


@click.command(cls=ContractCommand)
@_two_files
def contract_diff_command(files: tuple[str, ...], previous: str | None, current: str | None, as_json: bool) -> int:
    """Compare two contracts, and say which changes may weaken the gate.

    \b
    Example:
      casewatch contract-diff -p old-contract.yaml -c contract.yaml

    Exit codes: 0 the same, 1 different, 3 ERROR.
    """
    return _compare_contracts(*_pair(files, previous, current), as_json)


def _pair(files: tuple[str, ...], previous: str | None, current: str | None) -> tuple[str, str]:
    if previous and current and not files:
        return previous, current
    if len(files) == 2 and not (previous or current):
        return files[0], files[1]
    raise UsageError("give two files: PREVIOUS CURRENT, or --previous FILE --current FILE")


def _is_contract(path: str) -> bool:
    if path.lower().endswith((".yaml", ".yml")):
        return True
    if not (path.lower().endswith(".json") and os.path.isfile(path) and os.path.getsize(path) <= limits.MIB):
        return False
    value = read_document(path).value
    keys = set(value) if isinstance(value, dict) else set()
    return "version" in keys and bool({"requiredEvals", "required_evals", "policy"} & keys)


def _compare_contracts(previous: str, current: str, as_json: bool) -> int:
    diff = diff_contracts(load_contract(previous), load_contract(current))
    if as_json:
        print_as_is(diff)
    else:
        for change in diff.diffs:
            say(f"{change.field}: {_value(change.previous)} → {_value(change.current)}")
        for words in diff.loosened:
            say(f"may weaken the gate: {words}", "yellow")
        say(diff.summary)
    return int(not diff.identical)


def _value(value: Json) -> str:
    return "(none)" if value is None else format_value(value) if isinstance(value, float) else as_text(value)
