"""Defines `unwind-audit cache`."""

import json
from dataclasses import asdict

import click

from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.store import database
from unwind_audit.auditor.store.version import scanner_version
from unwind_audit.text import counted, printable


@click.command("cache")
@click.argument("action", metavar="[show|clear]", type=click.Choice(["show", "clear"]), default="show")
@click.option(
    "--format", "format_", type=click.Choice(["text", "json"]), default="text", help="How to print it."
)
def command(action: str, format_: str) -> Status:
    """Show or clear the cache.

    It holds the facts of scanned files, what debuginfod servers sent, and the packages and recordings of
    guests, in $XDG_CACHE_HOME/unwind-audit. It stays under $UNWIND_AUDIT_CACHE_MB megabytes, by default 8000.
    Clearing it is always safe, even during a run.
    """
    usage = database.usage(scanner_version())
    if action == "clear":
        database.clear()
    size = f"{usage.bytes / 1e6:,.1f} MB"
    if format_ == "json":
        click.echo(json.dumps(asdict(usage)))
    elif action == "clear":
        entries = counted(usage.entries + usage.other_entries, "entry", "entries")
        click.echo(f"Removed {entries} ({size}) from {printable(usage.directory)}")
    else:
        others = f", and {usage.other_entries:,} of other versions" if usage.other_entries else ""
        click.echo(f"directory  {printable(usage.directory)}")
        click.echo(f"entries    {usage.entries:,}{others}")
        click.echo(f"size       {size}")
    return Status.PASSED
