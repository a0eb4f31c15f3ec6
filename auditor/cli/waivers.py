"""Defines `unwind-audit waivers`."""

import datetime
from pathlib import Path

import click

from unwind_audit.auditor.audit.gate.starter_waivers import starter_waivers
from unwind_audit.auditor.cli.entry import complain
from unwind_audit.auditor.cli.output import print_document
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.store.saved_results import load_result
from unwind_audit.auditor.system.files import write_whole
from unwind_audit.errors import UsageError


@click.command("waivers")
@click.argument("result", type=click.Path(readable=False))
@click.option(
    "--reason", metavar="TEXT", help="The reason of every waiver, in place of its finding's message."
)
@click.option(
    "--expires",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="YYYY-MM-DD",
    help="The last day on which the waivers hold.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Write this new file instead of printing.",
)
def command(
    result: str, reason: str | None, expires: datetime.datetime | None, output: Path | None
) -> Status:
    """Write a starter waiver file from a result saved with `-o RESULT.json`.

    It has one waiver for each error that is not waived yet, and for each warning if the run had
    `--fail-on warning`.
    """
    if output and output.is_file():
        raise UsageError(f"{output} exists, and its reasons would be lost", "name a new file")
    loaded = load_result(result)
    text = starter_waivers(loaded, (reason or "").strip(), expires.date() if expires else None)
    if output:
        write_whole(output, text.encode())
    else:
        print_document(text)
    if not loaded.complete:
        complain(f"{result} is incomplete, so these waivers may be too", "unreadable inputs cannot be waived")
        return Status.INCOMPLETE
    return Status.PASSED
