"""Defines the top-level command. It imports a subcommand only to run it, so that `--help` answers at once."""

import importlib
import os
from importlib.machinery import ExtensionFileLoader
from importlib.util import find_spec
from typing import TYPE_CHECKING

import click

from unwind_audit.release import VERSION

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# By whom they serve. Each is the `command` of the module of that name, and returns its exit status.
_SECTIONS = {
    "To check packages, as in a build's gate": {
        "audit": "Audit packages and ELF files (the default command).",
        "explain": "Explain a rule or a cause, and its fix.",
        "inspect": "Show the verdict and the evidence for each function.",
        "waivers": "Write a starter waiver file from a result.",
    },
    "To change a distribution's flags": {
        "diff": "Compare two trees or saved results.",
        "workloads": "List the workloads, or write a script that times them.",
        "track": "Follow a mass rebuild, and say what to build next.",
        "report": "Render a saved result in another format.",
        "merge": "Join the results of a sharded audit.",
    },
    "To repair a profile": {
        "doctor": "Say why a recording's stacks are not whole, and what to do.",
        "record": "Record a command with the right perf options.",
        "stacks": "Draw a flame graph, or export the stacks.",
        "replay": "Measure where stacks break, and which rebuild repairs most.",
        "pack": "Make a recording portable.",
    },
    "Other commands": {
        "demo": "Audit a small bundled example, offline.",
        "cache": "Show or clear the cache.",
        "completion": "Print a shell completion script.",
        "man": "Print the manual page.",
        "help": "Show the help of a command.",
    },
}
COMMANDS = [name for section in _SECTIONS.values() for name in section]
_VERBOSITY = ("-q", "--quiet", "-v", "--verbose")


# The sections of a long list of options. An option that none of them names comes last.
_OPTION_SECTIONS = {
    "What to read": "--pid --with-libraries --arch --package --all-builds",
    "What fails": "--policy --waivers --baseline --fail-on --config --verify-cfi",
    "Recordings": "--samples --assume-rebuilt --sysroot --debuginfod --trust-stack-size --walker",
    "Measuring in an emulated guest": "--run --workload --base --kernel",
    "Output": "--format --output --html-dir --quiet --verbose",
    "Large runs": "--jobs --no-cache --scheduler --shard",
}


class SectionedCommand(click.Command):
    """Lists its options in sections, by what they are for."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        titles = {name: title for title, names in _OPTION_SECTIONS.items() for name in names.split()}
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in _OPTION_SECTIONS}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                title = titles.get(max(option.opts, key=len), "Other options")
                sections.setdefault(title, []).append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"unwind_audit.auditor.cli.{cmd_name}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if len(args) > 1 and args[0] in _VERBOSITY and args[1] in COMMANDS:
            args = [args[1], args[0], *args[2:]]
        if args and args[0] not in (*COMMANDS, *ctx.help_option_names, "--version"):
            if not ctx.resilient_parsing:
                _refuse_mistyped_command(args[0], ctx)
            args = ["audit", *args]
        return super().parse_args(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        """Offers the commands, and also what `audit` takes, since its name may be left out."""
        from click.shell_completion import CompletionItem

        found = super().shell_complete(ctx, incomplete)
        if audit := self.get_command(ctx, "audit"):
            found += [item for item in audit.shell_complete(ctx, incomplete) if item.value != "--help"]
        return found or [CompletionItem(incomplete, type="file")]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, section in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in section.items()])


def _refuse_mistyped_command(word: str, context: click.Context) -> None:
    """Raises a usage error if `word` is no path but resembles a command. It would be audited otherwise."""
    if word.isalpha() and not os.path.lexists(word):
        from difflib import get_close_matches

        close = get_close_matches(word.lower(), [*COMMANDS, "--version"], n=1, cutoff=0.7)
        if close and word != "repo":  # That is the usual name of an input, and no slip for `report`.
            context.fail(f"'{word}' is neither a command nor an existing path. Did you mean '{close[0]}'?")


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
      unwind-audit demo                            see it work, offline
      unwind-audit RPMS/ --policy fedora           check what a build made
      unwind-audit diff before/ after/             see what a rebuild changed
      unwind-audit doctor perf.data                learn why a profile's stacks are broken
      unwind-audit stacks perf.data -o flame.html  draw the best stacks that it holds
      unwind-audit help audit                      read about a command
    """
