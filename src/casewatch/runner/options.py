"""What a run is asked to do."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from casewatch.core.redaction import remember_setting
from casewatch.core.results import Flags
from casewatch.core.settings import Concurrency, Repeat
from casewatch.core.values import Json


class Options(Struct, frozen=True, kw_only=True):
    """The flags of `casewatch run`, under the same names."""

    targets: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    failed: bool = False
    fresh: bool = False
    repeat: Repeat | None = None
    concurrency: Concurrency | None = None
    fail_fast: bool = False
    max_cost: Annotated[float, Meta(ge=0)] | None = None
    baseline: Path | None = None
    base: str | None = None
    approved: bool = False
    settings: dict[str, Json] = {}  # by dotted key
    grader_model: str | None = None
    grader_url: str | None = None
    record: Path | None = None
    shard: tuple[int, int] | None = None
    dask: str | None = None

    def __post_init__(self) -> None:
        # Flags are reported even when a run fails before loading has met the secrets in them.
        remember_setting("", self.overrides())

    def grader_overrides(self) -> dict[str, Json]:
        given = {"grader.openai.model": self.grader_model, "grader.openai.base_url": self.grader_url}
        return {key: value for key, value in given.items() if value}

    def overrides(self) -> dict[str, Json]:
        """Changes to every suite's settings, by dotted key."""
        return self.grader_overrides() | ({"concurrency": self.concurrency} if self.concurrency else {}) | self.settings

    def flags(self) -> Flags:
        return Flags(self.settings, self.repeat, self.grader_model, self.grader_url)
