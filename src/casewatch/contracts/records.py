"""What is written down: the record of a decision, and a person's answer to it. Both carry the hashes of the inputs."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from casewatch.core.errors import UsageError
from casewatch.core.files import write_whole
from casewatch.core.redaction import redacted
from casewatch.core.results import Status
from casewatch.core.values import encode
from casewatch.formats.documents import read_struct

# Geval's names, which pipelines already keep as artifacts.
RECORD, APPROVAL, REJECTION = "geval-decision.json", "geval-approval.json", "geval-rejection.json"


class Inputs(Struct, frozen=True, kw_only=True):
    """Everything that a verdict depends on. A hash is the file's SHA-256, or for several that of their hashes."""

    policy_hash: str | None
    eval_hash: str | None
    baseline_hash: str | None = None
    signals_hash: str | None = None
    environment: str
    adapter: str | None = None
    allow_missing_baseline: bool = False


class Review(Struct, frozen=True, kw_only=True):
    schema: Literal[1] = 1
    decision: Literal["approved", "rejected"]
    by: str
    reason: str
    timestamp: datetime
    inputs: Inputs | None = None  # without them it is bound to nothing, and counts for nothing
    evidence: tuple[str, ...] = ()


class DecisionRecord(Struct, frozen=True, kw_only=True):
    schema: Literal[1] = 1
    commit: str | None = None
    environment: str | None = None
    decision: Status
    reason: str | None = None
    inputs: Inputs | None = None  # None after an error
    evidence: tuple[str, ...] = ()
    review: Review | None = None
    timestamp: datetime


def now() -> datetime:
    return datetime.now(UTC)


def commit() -> str | None:
    return os.environ.get("GITHUB_SHA") or os.environ.get("CI_COMMIT_SHA")


def joint_hash(hashes: Sequence[str]) -> str | None:
    if len(hashes) < 2:
        return hashes[0] if hashes else None
    return hashlib.sha256("\n".join(sorted(hashes)).encode()).hexdigest()


def save(document: DecisionRecord | Review, path: str | Path) -> None:
    write_whole(Path(path), [msgspec.json.format(encode(redacted(document, keep=("inputs",)))), b"\n"])


def review(record: DecisionRecord, decision: Literal["approved", "rejected"], by: str, reason: str) -> Review:
    """A person's answer to a recorded decision, bound to its inputs."""
    if record.inputs is None:
        raise UsageError(f"the check ended in an error, so nothing can be {decision}: {record.reason}")
    if decision == "approved" and record.decision == "BLOCK" and not record.review:
        raise UsageError(f"the verdict is BLOCK, which no approval lifts: {record.reason}")
    if not reason.strip():
        raise UsageError("the reason is blank; say why, for whoever reads this later")
    return Review(
        decision=decision, by=by, reason=reason, timestamp=now(), inputs=record.inputs, evidence=record.evidence
    )


def find_review(paths: Iterable[str | Path], inputs: Inputs) -> tuple[Review | None, list[str]]:
    """The latest review of exactly these inputs, and a note on each that is of others."""
    binding, notes = [], []
    for path in paths:
        found = read_struct(path, Review)
        if found.inputs == inputs:
            binding.append(found)
        elif found.inputs is None:
            notes.append(f"{path} does not count: it holds no hashes of what was {found.decision}")
        else:
            changed = (words for key, words in _INPUTS.items() if getattr(found.inputs, key) != getattr(inputs, key))
            notes.append(f"{path} does not count: what was {found.decision} differs in {', '.join(changed)}")
    return max(binding, key=lambda one: (one.timestamp.timestamp(), one.decision == "rejected"), default=None), notes


_INPUTS = {
    "policy_hash": "the contract",
    "eval_hash": "the results",
    "baseline_hash": "the baseline",
    "signals_hash": "the signals",
    "environment": "the environment",
    "adapter": "--adapter",
    "allow_missing_baseline": "--allow-missing-baseline",
}
