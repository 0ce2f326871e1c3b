"""What `accept` and `ratchet` share: both rest on a sound run of whole suites."""

from collections.abc import Sequence

from casewatch.errors import UsageError
from casewatch.loading.selection import read_targets
from casewatch.loading.suites import load_suites
from casewatch.model import Suite
from casewatch.project import Project
from casewatch.words import some


def gated_suites(project: Project, names: Sequence[str]) -> list[Suite]:
    targets = read_targets(project, names)
    if targets.narrowed:
        raise UsageError("this covers a whole suite; name suites, not cases")
    return [suite for suite in load_suites(project, targets.suites) if any(not case.draft for case in suite.cases)]


def no_sound_run(suites: Sequence[str], notes: Sequence[str]) -> UsageError:
    fault = f"no complete, error-free run of the present files of {some(suites) or 'any suite'} is in the history"
    return UsageError(*notes, f"{fault}; first: casewatch run")
