"""What `accept` and `ratchet` share: both rest on an error-free run of whole suites."""

from collections.abc import Mapping, Sequence

from casewatch.core.errors import UsageError
from casewatch.core.model import Suite
from casewatch.core.project import Project
from casewatch.core.words import plural, some
from casewatch.history import trends
from casewatch.history.store import History
from casewatch.loading.suites import load_whole_suites


def gated_suites(project: Project, names: Sequence[str]) -> list[Suite]:
    return [suite for suite in load_whole_suites(project, names) if any(not case.draft for case in suite.cases)]


def require_error_free_runs(history: History, digests: Mapping[str, str], notes: Sequence[str]) -> dict[str, str]:
    """By suite, the id of the last complete, error-free run of the files with that digest; or why there is none."""
    if not digests:
        raise UsageError(*notes, "no suite has a case that gates; first: casewatch add")
    found = {name: run for name, digest in digests.items() if (run := history.last_error_free(name, digest))}
    if faults := [_why_none(history, name, digest) for name, digest in digests.items() if name not in found]:
        raise UsageError(*notes, *faults)
    return found


def _why_none(history: History, suite: str, digest: str) -> str:
    last = trends.last_attempt(history, suite)
    if not last:
        return (
            f"{suite} has no complete run yet (one of some cases, or with --set, does not count); first: casewatch run"
        )
    if last.digest != digest:
        return f"the files of {suite} or of its system have changed since its last run; first: casewatch run"
    errored = [case.id for case in history.cases(last.run, suite) if case.status == "error" and not case.draft]
    fault = (
        f"had {plural(len(errored), 'error')} ({some(errored)}); fix that, then" if errored else "was cut short; first"
    )
    return f"the last run of {suite} {fault}: casewatch run"
