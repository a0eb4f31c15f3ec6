"""Defines `unwind-audit report`."""

from pathlib import Path

import click

from unwind_audit.auditor.cli.output import Output, emit, output_options
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.store.saved_results import load_result


@click.command("report")
@click.argument("result", type=click.Path(readable=False, path_type=Path))
@output_options
def command(result: Path, output: Output) -> Status:
    """Render a saved RESULT (.json or .json.gz) in any format, without the packages.

    With no option it prints the summary and writes unwind-audit.html. The exit status is that of the
    run that saved the result.

    \b
      unwind-audit report result.json -o report.html -o evidence.wiki
    """
    return emit(load_result(result), output)
