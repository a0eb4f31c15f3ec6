"""What `--help` knows of each command, for the manual page and docs/commands.md."""

import inspect
from dataclasses import dataclass

import click

from unwind_audit.auditor.cli.group import group
from unwind_audit.auditor.cli.status import Status

EXIT_STATUSES = {
    Status.PASSED: "Passed.",
    Status.FAILED: "Findings fail the policy: unwaived ones and, with a baseline, only new or worse ones.",
    Status.USAGE: "Bad usage, or a bad policy, waiver, settings or baseline file.",
    Status.INCOMPLETE: "Incomplete: an input was unreadable, none was found, or an output was not written.",
    Status.BUG: "A bug in unwind-audit.",
    Status.INTERRUPTED: "Interrupted.",
}


@dataclass(frozen=True, slots=True)
class HelpParagraph:
    text: str
    verbatim: bool  # Its line breaks and spacing matter.


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    usage: str
    paragraphs: tuple[HelpParagraph, ...]
    options: tuple[tuple[str, str], ...]  # Spelling and help.


def introduction() -> tuple[HelpParagraph, ...]:
    return _paragraphs(group.help or "")


def entries() -> list[Entry]:
    """Every command, each followed by its own subcommands."""
    return _below(click.Context(group, info_name="unwind-audit"))


def _below(parent: click.Context) -> list[Entry]:
    if not isinstance(parent.command, click.Group):
        return []
    found = []
    for name in parent.command.list_commands(parent):
        command = parent.command.get_command(parent, name)
        if command and not command.hidden:
            context = click.Context(command, parent, name)
            records = (
                each.get_help_record(context) for each in command.params if isinstance(each, click.Option)
            )
            entry = Entry(
                name=context.command_path.partition(" ")[2],
                usage=" ".join([context.command_path, *command.collect_usage_pieces(context)]),
                paragraphs=_paragraphs(command.help or "") + _paragraphs(command.epilog or ""),
                options=tuple((record[0], " ".join(record[1].split())) for record in records if record),
            )
            found += [entry, *_below(context)]
    return found


def _paragraphs(help: str) -> tuple[HelpParagraph, ...]:
    """In click's help, \\b begins a paragraph that is not to be rewrapped, and \\f ends the help."""
    blocks = filter(None, inspect.cleandoc(help).partition("\f")[0].split("\n\n"))
    return tuple(
        HelpParagraph(inspect.cleandoc(block.replace("\b", "", 1)), True)
        if block.lstrip().startswith("\b")
        else HelpParagraph(" ".join(block.split()), False)
        for block in blocks
    )
