"""Defines `unwind-audit replay RECORDING [PATH...]`."""

from dataclasses import replace

import click

from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.cli import options as shared
from unwind_audit.auditor.cli.output import Output, emit, output_options
from unwind_audit.auditor.cli.progress import terminal_progress
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.commands.replay import replay


@click.command("replay")
@click.argument("recording")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@shared.with_options(shared.FORECAST, shared.CHOICE, shared.MODULES, shared.WALKER, shared.ENGINE)
@output_options
def command(recording: str, paths: tuple[str, ...], options: Options, output: Output) -> Status:
    """Show where a recording's stacks break, who is to blame, and which rebuild fixes most.

    RECORDING is a perf.data file or directory, a corpus, or - for standard input. Its binaries are taken
    by build-id from the packages in PATH, from --sysroot, from perf's cache or from this host.

    \b
      unwind-audit replay perf.data
      unwind-audit replay perf.data repo/ --assume-rebuilt glibc
    """
    options = replace(options, details=output not in (Output(), Output("text")))
    return emit(replay(recording, paths, options, terminal_progress()), output, default_report=None)
