"""Putting the shards of a run together again."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import asdict, replace

from casewatch.core.errors import Problem, UsageError
from casewatch.core.model import Suite
from casewatch.core.results import Result, Role, Run, Usage
from casewatch.runner.options import Options


def check_shards(named: Sequence[tuple[str, Run]]) -> None:
    """Refuse shards that are missing, doubled or not of one run. Each comes with its file's name."""
    first_name, first = named[0]
    problems = []
    for name, run in named:
        if not (run.shard and run.suites):
            cause = f"its run failed: {run.reasons[0].message}" if run.shard and run.reasons else "run with --shard I/N"
            problems.append(Problem(f"is not the results of a shard; {cause}", name))
        elif first.shard and first.suites and _kind(run) != _kind(first):
            problems.append(
                Problem(f"is not of the same run as {first_name}: its files, flags or shard count differ", name)
            )
    if not problems and first.shard:
        counts, total = Counter(run.shard[0] for _, run in named if run.shard), first.shard[1]
        for number in range(1, total + 1):
            if counts[number] != 1:
                problems.append(Problem(f"shard {number}/{total} is {'given twice' if counts[number] else 'missing'}"))
    if problems:
        raise UsageError(*problems)


def _kind(run: Run) -> object:
    return (
        run.shard and run.shard[1],
        run.fresh,
        run.base,
        run.flags,
        [(suite.name, suite.digest) for suite in run.suites],
    )


def merge_options(first: Run, given: Options) -> Options:
    """A merge sees the settings that its shards saw, and runs the guard, which they left to it."""
    targets = tuple(suite.name for suite in first.suites)
    return replace(given, targets=targets, fresh=first.fresh, base=given.base or first.base, **asdict(first.flags))


def gather_shards(
    shards: Sequence[Run], suite: Suite, digest: str
) -> tuple[dict[str, Result], list[dict[Role, Usage]]]:
    """A suite's results from all shards, and what each shard spent."""
    parts = [part for run in shards for part in run.suites if part.name == suite.name]
    found = {
        case.id: replace(case, change=None, before=None, drift=None, flaky=case.rate.is_flaky)
        for part in parts
        for case in part.cases
    }
    if any(part.digest != digest for part in parts) or found.keys() != {case.id for case in suite.cases}:
        raise UsageError(f"the shards of {suite.name} were run on other files, variables or flags than are here")
    return found, [part.usage for part in parts]
