"""`unwind-audit man`."""

import re
from collections.abc import Iterable, Iterator

import click

from unwind_audit.auditor.cli.reference import EXIT_STATUSES, HelpParagraph, entries, introduction
from unwind_audit.auditor.cli.status import Status
from unwind_audit.release import VERSION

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
