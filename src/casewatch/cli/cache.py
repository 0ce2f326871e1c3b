"""`cache`."""

from contextlib import closing

import click

from casewatch.calls.cache import Cache
from casewatch.cli.output import json_option, print_json
from casewatch.core.project import find_project
from casewatch.reporting.console import say


@click.command("cache")
@click.argument("action", type=click.Choice(["size", "clear"]), default="size")
@json_option
def cache_command(action: str, as_json: bool) -> None:
    """Show the size of the cache, or clear it.

    \b
    Example:
      casewatch cache clear
    """
    with closing(Cache(find_project().cache)) as cache:
        if action == "clear":
            cache.clear()
        entries, size = cache.size()
    if as_json:
        print_json({"path": str(cache.folder), "entries": entries, "bytes": size, "notes": list(cache.notes)})
    else:
        say("\n".join([*cache.notes, f"{cache.folder}: {entries:,} entries, {size / 2**20:.1f} MiB"]))
