"""`unwind-audit help [COMMAND]` prints what `--help` prints."""

import click

from unwind_audit.auditor.cli.group import group
from unwind_audit.auditor.cli.status import Status


@click.command("help")
@click.argument("name", metavar="[COMMAND]", required=False)
@click.pass_context
def command(context: click.Context, name: str | None) -> Status:
    """Show the help of COMMAND, or the list of commands."""
    shown = context.find_root()
    if name is not None:
        found = group.get_command(shown, name)
        if found is None:
            shown.fail(f"There is no command '{name}'. For a rule or a cause, use `unwind-audit explain`.")
        shown = click.Context(found, shown, name)
    click.echo(shown.get_help())
    return Status.PASSED
