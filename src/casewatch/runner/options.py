"""What a run is asked to do."""

import re
from pathlib import Path

from msgspec import Struct

from casewatch.core.errors import UsageError
from casewatch.core.values import Json


class Options(Struct, frozen=True, kw_only=True):
    """The flags of `casewatch run`, under the same names."""

    targets: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    failed: bool = False
    fresh: bool = False
    repeat: int | None = None
    concurrency: int | None = None
    fail_fast: bool = False
    max_cost: float | None = None
    baseline: Path | None = None
    base: str | None = None
    approved: bool = False
    settings: tuple[str, ...] = ()  # each KEY=VALUE
    grader_model: str | None = None
    grader_url: str | None = None
    record: Path | None = None
    shard: tuple[int, int] | None = None
    dask: str | None = None

    def grader_overrides(self) -> dict[str, Json]:
        given = {"grader.openai.model": self.grader_model, "grader.openai.base_url": self.grader_url}
        return {key: value for key, value in given.items() if value}

    def overrides(self) -> dict[str, Json]:
        """Changes to every suite's settings, by dotted key."""
        from casewatch.formats.yaml_text import parse_yaml, plain_value

        overrides = self.grader_overrides() | ({"concurrency": self.concurrency} if self.concurrency else {})
        for setting in self.settings:
            key, equals, text = setting.partition("=")
            if not equals or not re.fullmatch(r"[^.\s]+(\.[^.]+)*", key):
                raise UsageError(f'--set takes KEY=VALUE, such as system.openai.model=gpt-6-luna, not "{setting}"')
            overrides[key] = parse_yaml(text, f"--set {key}")[0] if text[:1] in tuple("[{\"'") else plain_value(text)
        return overrides

    def flags(self) -> tuple[str, ...]:
        """Those that a command must repeat to get the same answers."""
        import shlex

        given = [("--grader-model", self.grader_model), ("--grader-url", self.grader_url), ("--repeat", self.repeat)]
        given += (("--set", setting) for setting in self.settings)
        return tuple(f"{flag} {shlex.quote(str(value))}" for flag, value in given if value)
