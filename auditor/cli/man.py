"""Prints the manual page, from the same description of each command as the command reference."""

import inspect
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import click

from unwind_audit.auditor.cli.group import COMMANDS, group
from unwind_audit.auditor.cli.status import Status
from unwind_audit.frozen import frozen
from unwind_audit.release import VERSION

Option = tuple[str, str]  # Its spelling and its help.

EXIT_STATUSES = {
    Status.PASSED: "Passed.",
    Status.FAILED: "Findings fail the policy: unwaived ones and, with a baseline, only new or worse ones.",
    Status.USAGE: "Bad usage, or a bad policy, waiver, settings or baseline file.",
    Status.INCOMPLETE: "Incomplete: an input was unreadable, none was found, or an output was not written.",
    Status.BUG: "A bug in unwind-audit.",
    Status.INTERRUPTED: "Interrupted. After SIGHUP the status is 129, and after SIGTERM 143.",
}


@frozen
class HelpParagraph:
    text: str
    verbatim: bool  # Its line breaks and spacing matter.


@frozen
class CommandHelp:
    name: str
    usage: str
    paragraphs: tuple[HelpParagraph, ...]
    options: tuple[Option, ...]  # Its own.
    shared: tuple[str, ...]  # The names of its shared options.


def introduction() -> tuple[HelpParagraph, ...]:
    return _paragraphs(group.help or "")


def entries() -> tuple[list[CommandHelp], list[Option]]:
    """Returns the help of every command, and apart from it the options that several commands share."""
    root = click.Context(group, info_name="unwind-audit")
    commands = {name: found for name in COMMANDS if (found := group.get_command(root, name))}
    contexts = {name: click.Context(command, root, name) for name, command in commands.items()}
    options = {name: list(_options(context)) for name, context in contexts.items()}
    users = Counter(option for own in options.values() for option in own)
    meanings = Counter(_name(option) for option in users if users[option] > 1)
    shared = [option for option in users if users[option] > 1 and meanings[_name(option)] == 1]
    helps = [
        CommandHelp(
            name=name,
            usage=" ".join([contexts[name].command_path, *command.collect_usage_pieces(contexts[name])]),
            paragraphs=_paragraphs(command.help or "") + _paragraphs(command.epilog or ""),
            options=tuple(option for option in options[name] if option not in shared),
            shared=tuple(_name(option) for option in options[name] if option in shared),
        )
        for name, command in commands.items()
    ]
    return helps, shared


def _options(context: click.Context) -> Iterator[Option]:
    for parameter in context.command.params:
        if isinstance(parameter, click.Option) and (record := parameter.get_help_record(context)):
            yield record[0], " ".join(record[1].split())


def _name(option: Option) -> str:
    return option[0].split()[0].rstrip(",")


def _paragraphs(help: str) -> tuple[HelpParagraph, ...]:
    """Splits click's help, in which \\b begins a paragraph that is not to be rewrapped and \\f ends it."""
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
    commands, shared = entries()
    for entry in commands:
        yield f".SS {_literal(entry.usage)}"
        yield from _text(entry.paragraphs)
        yield from _list(entry.options)
        if entry.shared:
            yield from (".PP", _roff(f"Shared options: {', '.join(f'`{name}`' for name in entry.shared)}."))
    yield from ('.SH "SHARED OPTIONS"', *_list(shared))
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
    """Returns prose as roff, with `code` in bold."""
    return re.sub(r"\\\(ga(.*?)\\\(ga", r"\\fB\1\\fR", _literal(text))


def _literal(text: str) -> str:
    text = text.translate(_ESCAPES).replace('"', r"\(dq")
    text = re.sub(r"[^\x00-\x7f]", lambda match: rf"\[u{ord(match[0]):04X}]", text)
    return rf"\&{text}" if text.startswith(".") else text
