"""A whole check, from paths to a verdict: several contracts, the worst outcome, and any approval."""

import hashlib
import os
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TypeAlias

from msgspec import Struct

from casewatch.contracts.adapters import Unrecognised
from casewatch.contracts.decision import Decision
from casewatch.contracts.judging import evaluate
from casewatch.contracts.model import Contract, EvalResult
from casewatch.contracts.parsing import parse_contract
from casewatch.contracts.reading import Reading, parse_signals, read_results
from casewatch.contracts.records import DecisionRecord, Inputs, Review, commit, find_review, joint_hash, now
from casewatch.core.errors import Problem, UsageError
from casewatch.core.files import decode, read_bytes
from casewatch.core.results import EXIT_CODES, Status, worst
from casewatch.core.values import encode

Paths: TypeAlias = str | Path | Sequence[str | Path]


class Verdict(Struct, frozen=True):
    status: Status
    summary: str
    decisions: tuple[Decision, ...]  # one for each contract, before any review
    inputs: Inputs
    evidence: tuple[str, ...]
    review: Review | None  # the approval or rejection that changed the status
    notes: tuple[str, ...]
    evaluated_at: datetime

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]

    @property
    def record(self) -> DecisionRecord:
        return DecisionRecord(
            commit=commit(),
            environment=self.inputs.environment,
            decision=self.status,
            reason=None if self.status == "PASS" else self.summary,
            inputs=self.inputs,
            evidence=self.evidence,
            review=self.review,
            timestamp=self.evaluated_at,
        )


def check(
    contracts: Paths,
    results: Paths,
    baseline: Paths = (),
    signals: Paths = (),
    *,
    environment: str | None = None,
    adapter: str | None = None,
    allow_missing_baseline: bool = False,
    reviews: Paths = (),
) -> Verdict:
    """Apply contracts to results files. Writes nothing; raises UsageError where `casewatch check` exits 3."""
    contracts, results, baseline, signals = map(_as_paths, (contracts, results, baseline, signals))
    if not contracts:
        raise UsageError("there is no contract to apply")
    notes = []
    if allow_missing_baseline:
        notes = [f"{path} does not exist, which is allowed" for path in baseline if not os.path.exists(path)]
        baseline = [path for path in baseline if os.path.exists(path)]
    contract_files, signal_files = _read_texts(contracts), _read_texts(signals)
    parsed = [parse_contract(text, path) for path, text, _ in contract_files]
    raised = [signal for path, text, _ in signal_files for signal in parse_signals(text, path)]
    current, eval_hash = _read(results, parsed, adapter)
    earlier, baseline_hash = _read(baseline, parsed, None)
    views = zip(parsed, current, earlier, strict=True)
    decisions = [evaluate(*view, raised, environment, allow_missing_baseline) for view in views]
    inputs = Inputs(
        policy_hash=joint_hash([sha256 for *_, sha256 in contract_files]),
        eval_hash=eval_hash,
        baseline_hash=baseline_hash,
        signals_hash=joint_hash([sha256 for *_, sha256 in signal_files]),
        environment=", ".join(sorted({decision.environment for decision in decisions})),
        adapter=adapter,
        allow_missing_baseline=allow_missing_baseline,
    )
    status = worst(decision.status for decision in decisions)
    named = len(decisions) > 1
    summary = "; ".join(f"{one.contract.name}: " * named + one.summary for one in decisions if one.status == status)
    review, stale = find_review(_as_paths(reviews), inputs)
    if review and status == "BLOCK" and review.decision == "approved":
        notes.append(f"{review.by} approved this, but no approval lifts a BLOCK")
    if not review and status == "REQUIRES_APPROVAL":
        notes += stale
    if status == "BLOCK" or (review and review.decision == "approved" and status == "PASS"):
        review = None  # it changes nothing
    if review:
        status = "PASS" if review.decision == "approved" else "BLOCK"
        summary = f"{review.decision} by {review.by}: {review.reason} ({summary})"
    evidence = tuple(map(str, (*contracts, *results, *baseline, *signals)))
    return Verdict(status, summary, tuple(decisions), inputs, evidence, review, tuple(notes), now())


def _as_paths(paths: Paths) -> list[str]:
    return [str(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]


def _read_texts(paths: Sequence[str]) -> list[tuple[str, str, str]]:
    files = ((path, read_bytes(path)) for path in paths)
    return [(path, decode(data, path), hashlib.sha256(data).hexdigest()) for path, data in files]


def _read(
    paths: Sequence[str], contracts: list[Contract], adapter: str | None
) -> tuple[list[list[EvalResult]], str | None]:
    """Each contract's view of the files. One with no way to read a file sees it as the first that has."""
    views: list[list[EvalResult]] = [[] for _ in contracts]
    keys = [encode(contract.sources) for contract in contracts]
    hashes = []
    for path in paths:
        readings: dict[bytes, Reading] = {}
        failures = []
        for key, contract in dict(zip(keys, contracts, strict=True)).items():
            try:
                readings[key] = read_results(path, contract.sources, adapter)
            except Unrecognised as error:
                failures.append(error)
        if not readings:
            raise failures[0]
        first = next(iter(readings.values()))
        if any(reading.sha256 != first.sha256 for reading in readings.values()):
            raise UsageError(Problem("changed while it was being read", path))
        hashes.append(first.sha256)
        for view, key in zip(views, keys, strict=True):
            view += readings.get(key, first).results
    return views, joint_hash(hashes)
