"""The top-level command. It imports a subcommand only to run it, so that `--help` answers at once."""

import importlib
from importlib.machinery import ExtensionFileLoader
from importlib.util import find_spec
from typing import TYPE_CHECKING

import click

from unwind_audit.release import VERSION

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# Each is the `command` of the module of that name, and returns its exit status.
COMMANDS = {
    "audit": "Audit packages and ELF files (the default command).",
    "inspect": "Show the verdict and the evidence for each function.",
    "explain": "Explain a rule and how to fix its findings.",
    "demo": "Run on the bundled packages and recordings.",
    "replay": "Show where a recording's stacks break, and who is to blame.",
    "stacks": "Print the three chains of each sample.",
    "doctor": "Say why this host, kernel or recording cannot unwind.",
    "record": "Record a command with the right perf options.",
    "pack": "Make a portable corpus of a recording.",
    "diff": "Compare two trees or saved results.",
    "report": "Render a saved result.",
    "merge": "Join the results of a sharded audit.",
    "waivers": "Write a starter waiver file from a result.",
    "cache": "Show or clear the cache.",
    "completion": "Print a shell completion script.",
    "man": "Print the manual page.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"unwind_audit.auditor.cli.{cmd_name}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*COMMANDS, *ctx.help_option_names, "--version"):
            args = ["audit", *args]
        return super().parse_args(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        """Also what `audit` takes, since its name may be left out."""
        from click.shell_completion import CompletionItem

        found = super().shell_complete(ctx, incomplete)
        if audit := self.get_command(ctx, "audit"):
            found += [item for item in audit.shell_complete(ctx, incomplete) if item.value != "--help"]
        return found or [CompletionItem(incomplete, type="file")]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


def _print_version(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted and not context.resilient_parsing:
        hot = find_spec("unwind_audit.unwind.tables.cfi")
        is_compiled = hot is not None and isinstance(hot.loader, ExtensionFileLoader)
        state = "compiled" if is_compiled else "not compiled, so audits are several times slower"
        click.echo(f"unwind-audit {VERSION} ({state})")
        context.exit()


@click.group(
    "unwind-audit",
    cls=_Commands,
    subcommand_metavar="[COMMAND] PATH...",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit status: 0 passed, 1 violations, 2 bad usage, 3 incomplete, 70 our bug, 130 interrupted.",
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version and whether this install is compiled, and exit.",
)
def group() -> None:
    """Will a profiler get whole stacks through these packages, and if not, which rebuild fixes most?

    \b
      unwind-audit repo/          audit a tree and write unwind-audit.html
      unwind-audit audit --help   inputs and options
      unwind-audit demo           see it work, offline
    """
