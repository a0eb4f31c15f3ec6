"""Prints the manual page, from the same description of each command as the command reference."""

import inspect
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import click

from unwind_audit.auditor.cli.group import group
from unwind_audit.auditor.cli.status import Status
from unwind_audit.release import VERSION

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
class CommandHelp:
    name: str
    usage: str
    paragraphs: tuple[HelpParagraph, ...]
    options: tuple[tuple[str, str], ...]  # Spelling and help.


def introduction() -> tuple[HelpParagraph, ...]:
    return _paragraphs(group.help or "")


def entries() -> list[CommandHelp]:
    """Every command, each followed by its own subcommands."""
    return _below(click.Context(group, info_name="unwind-audit"))


def _below(parent: click.Context) -> list[CommandHelp]:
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
            entry = CommandHelp(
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


_FILES = (
    ("unwind-audit.toml", "Settings, read from the working directory. The command line overrides them."),
    ("unwind-audit.html", "The report that is written when no other output is asked for."),
)
_ESCAPES = str.maketrans({"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "~": r"\(ti", "^": r"\(ha"})


@click.command("man")
def command() -> Status:
    """Print the manual page, in roff.

    \b
      unwind-audit man | man -l -
    """
    click.echo("\n".join(_page()))
    return Status.PASSED


def _page() -> Iterator[str]:
    yield f'.TH UNWIND\\-AUDIT 1 "" "unwind\\-audit {VERSION}" "User Commands"'
    yield from (".nr HY 0", ".nh", ".ad l")  # A hyphenated option could not be copied.
    yield from (".SH NAME", _roff("unwind-audit - find the packages that break profilers' stacks"))
    yield from (".SH SYNOPSIS", _roff("`unwind-audit` [COMMAND] [OPTIONS] PATH..."))
    yield from (".SH DESCRIPTION", *_text(introduction()))
    yield ".SH COMMANDS"
    for entry in entries():
        yield f".SS {_literal(entry.usage)}"
        yield from _text(entry.paragraphs)
        yield from _list(entry.options)
    yield from ('.SH "EXIT STATUS"', *_list((str(status), text) for status, text in EXIT_STATUSES.items()))
    yield from (".SH FILES", *_list(_FILES))
    yield from ('.SH "SEE ALSO"', r"\fBperf\-record\fR(1), \fBrpmbuild\fR(8)")


def _text(paragraphs: Iterable[HelpParagraph]) -> Iterator[str]:
    for paragraph in paragraphs:
        if paragraph.verbatim:
            yield from (".PP", ".EX", *map(_literal, paragraph.text.splitlines()), ".EE")
        else:
            yield from (".PP", _roff(paragraph.text))


def _list(items: Iterable[tuple[str, str]]) -> Iterator[str]:
    for term, text in items:
        yield from (".TP", rf"\fB{_literal(term)}\fR", _roff(text))


def _roff(text: str) -> str:
    """Prose, with `code` in bold."""
    return re.sub(r"\\\(ga(.*?)\\\(ga", r"\\fB\1\\fR", _literal(text))


def _literal(text: str) -> str:
    text = text.translate(_ESCAPES).replace('"', r"\(dq")
    text = re.sub(r"[^\x00-\x7f]", lambda match: rf"\[u{ord(match[0]):04X}]", text)
    return rf"\&{text}" if text.startswith(".") else text
