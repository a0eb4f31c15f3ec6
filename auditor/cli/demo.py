"""`unwind-audit demo` audits the bundled example."""

import click

from unwind_audit.auditor.cli.output import Output, emit, output_options
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.cli.terminal import is_quiet
from unwind_audit.auditor.commands.demo import demo


@click.command("demo")
@output_options
def command(output: Output) -> Status:
    """Audit a small bundled tree and recording, offline, and write unwind-audit.html.

    The tree is three s390x packages, one of which was built without -mbackchain.
    """
    if not is_quiet():
        click.echo("This example has three packages, and one was built wrongly on purpose.\n", err=True)
    status = emit(demo(), output)
    return Status.PASSED if status is Status.FAILED else status
