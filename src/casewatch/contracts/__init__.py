"""Release contracts: one reviewed go or no-go over any tool's results.

    contract = load_contract("ci/contract.yaml")
    decision = evaluate(contract, load_results("results.csv", contract))
    print(format_decision(decision))

Bad input raises `UsageError`, whose `problems` each have a message, a file and a line.
"""

from casewatch.contracts.checking import Verdict, check
from casewatch.contracts.decision import Decision, Outcome
from casewatch.contracts.diffing import ContractDiff, ResultsDiff, diff_contracts, diff_results
from casewatch.contracts.formatting import format_decision
from casewatch.contracts.judging import evaluate
from casewatch.contracts.model import Contract, EvalResult, Signal
from casewatch.contracts.outputs import verdict_json, verdict_junit
from casewatch.contracts.parsing import inspect_contract, load_contract, parse_contract
from casewatch.contracts.reading import load_results, parse_signals
from casewatch.core.errors import UsageError

__all__ = [
    "Contract",
    "ContractDiff",
    "Decision",
    "EvalResult",
    "Outcome",
    "ResultsDiff",
    "Signal",
    "UsageError",
    "Verdict",
    "check",
    "diff_contracts",
    "diff_results",
    "evaluate",
    "format_decision",
    "inspect_contract",
    "load_contract",
    "load_results",
    "parse_contract",
    "parse_signals",
    "verdict_json",
    "verdict_junit",
]
