"""`casewatch run`, for Python programs and notebooks."""

import asyncio
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, Unpack

import msgspec

from casewatch.core.errors import UsageError, suggest
from casewatch.core.project import find_project
from casewatch.core.results import Run
from casewatch.core.values import encode
from casewatch.formats.json_text import parse_json
from casewatch.runner.options import Options
from casewatch.runner.run import run_evals
from casewatch.runner.stop import Stop

Place: TypeAlias = str | os.PathLike[str]


class Arguments(TypedDict, total=False):
    """The flags of `casewatch run`, and `root`: a folder in the project, by default the working one."""

    root: Place
    tags: str | Sequence[str]
    failed: bool
    fresh: bool
    repeat: int | None
    concurrency: int | None
    fail_fast: bool
    max_cost: float | None
    baseline: Place | None
    base: str | None
    approved: bool
    settings: Mapping[str, object]
    grader_model: str | None
    grader_url: str | None
    record: Place | None
    shard: tuple[int, int] | None
    dask: str | None


def run(*targets: Place, **arguments: Unpack[Arguments]) -> Run:
    """Run suites, paths or SUITE/ID (all, if none is named), judge the gate and write the reports.

    A red run is returned like a green one: look at `status`. Bad configuration raises UsageError.
    """
    stop = Stop()
    work = _prepare(targets, arguments, stop)
    # A thread of its own leaves the caller's event loop alone, whether or not that is running.
    with stop.on_signals(), ThreadPoolExecutor(1) as pool:
        try:
            result = pool.submit(work).result()
        finally:
            stop.now("interrupted")
    if stop.signal == signal.SIGINT:
        raise KeyboardInterrupt
    if stop.signal:
        signal.raise_signal(stop.signal)  # it was held back only until the reports were written
    return result


async def run_async(*targets: Place, **arguments: Unpack[Arguments]) -> Run:
    """As `run`, without blocking the event loop. Cancelling it stops the run, and waits for the reports."""
    stop = Stop()
    running = asyncio.get_running_loop().run_in_executor(None, _prepare(targets, arguments, stop))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        stop.now("interrupted", signal.SIGINT)
        await asyncio.gather(running, return_exceptions=True)
        raise


def _prepare(targets: Sequence[Place], arguments: Arguments, stop: Stop) -> Callable[[], Run]:
    for name in arguments.keys() - Arguments.__optional_keys__:
        raise TypeError(f'unknown argument "{name}"{suggest(name, Arguments.__optional_keys__)}')
    given: dict[str, Any] = dict(arguments)
    root = Path(given.pop("root", "."))
    if not root.is_dir():  # looking upwards from a mistyped folder could find another project
        raise UsageError(f'root: there is no folder "{root}"')
    given["targets"] = [os.fspath(target) for target in targets]
    given["settings"] = parse_json(encode(dict(given.get("settings", {}))).decode())
    if isinstance(given.get("tags"), str):
        given["tags"] = [given["tags"]]
    try:
        options = msgspec.convert(given, Options, dec_hook=lambda _, place: Path(place))
    except msgspec.ValidationError as error:
        raise UsageError(str(error).replace("`$.", "`")) from None
    if options.shard and not 1 <= options.shard[0] <= options.shard[1]:
        raise UsageError("shard should be like (2, 4), counting from 1")
    project = find_project(root)
    return lambda: run_evals(project, options, stop=stop)
