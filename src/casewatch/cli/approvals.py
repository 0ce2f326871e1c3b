"""`casewatch approve` and `casewatch reject`."""

import os
from typing import Any, Literal

import click

from casewatch.cli.contracts import ContractCommand, input_options
from casewatch.cli.output import json_option, print_json
from casewatch.contracts import UsageError, check
from casewatch.contracts.records import APPROVAL, RECORD, REJECTION, Record, review, save
from casewatch.formats.documents import read_struct
from casewatch.reporting.console import say


def _command(verb: str, decision: Literal["approved", "rejected"], default: str, summary: str) -> click.Command:
    @click.command(
        verb,
        cls=ContractCommand,
        help=f"{summary}\n\nThe answer is to the last check's record, or to the files named with -c and -e. "
        "It holds their hashes, and counts for no other inputs.",
        epilog=f'\b\nExample:\n  casewatch {verb} --reason "Read the three slow cases"',
    )
    @click.option("-r", "--reason", required=True, help="Why.")
    @click.option("--by", metavar="NAME", help="Who.  [default: $USER]")
    @click.option("-o", "--output", default=default, show_default=True, metavar="FILE", help="Where to write it.")
    @click.option("--record", default=RECORD, show_default=True, metavar="FILE", help="The decision to answer.")
    @input_options(required=False)
    @json_option
    def command(reason: str, by: str | None, output: str, record: str, as_json: bool, **inputs: Any) -> None:
        by = by or os.environ.get("USER") or os.environ.get("USERNAME") or "unknown"
        decided = _record(record, inputs)
        answer = review(decided, decision, by, reason)
        if os.path.realpath(output) in map(os.path.realpath, (record, *decided.evidence)):
            raise UsageError(f"{output} is an input, and would be overwritten; give --output another path")
        save(answer, output)
        if as_json:
            print_json(answer)
            return
        say(f"{decision.capitalize()} by {by}: {', '.join(answer.evidence)} ({decided.reason or decided.decision})")
        say(f"Wrote {output}. Check again{'' if output == default else f', with --approval {output}'}.")

    return command


def _record(path: str, inputs: dict[str, Any]) -> Record:
    if any(inputs.values()):
        if not (inputs["contracts"] and inputs["results"]):
            raise UsageError("give both --contract and --eval, or none of the check's options to answer its record")
        return check(**inputs).record
    if not os.path.exists(path):
        raise UsageError(f"there is no {path} to answer; run casewatch check first, or name its files with -c and -e")
    return read_struct(path, Record)


approve_command = _command("approve", "approved", APPROVAL, "Turn REQUIRES_APPROVAL, and never BLOCK, into PASS.")
reject_command = _command("reject", "rejected", REJECTION, "Turn a check's verdict into BLOCK.")
