"""`unwind-audit demo`"""

import click

from unwind_audit.auditor.cli.output import Output, emit, output_options
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.commands.demo import demo


@click.command("demo")
@output_options
def command(output: Output) -> Status:
    """Run the main job offline on a small bundled tree and recording, and write unwind-audit.html.

    The tree is three s390x packages of which one lacks -mbackchain.
    """
    status = emit(demo(), output)
    return Status.PASSED if status is Status.FAILED else status
