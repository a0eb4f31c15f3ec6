#!/usr/bin/env python3
"""Writes docs/reference/commands.md from the commands' own help."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from unwind_audit.auditor.cli.man import EXIT_STATUSES, HelpParagraph, entries

PAGE = Path(__file__).resolve().parents[1] / "docs/reference/commands.md"


def page() -> str:
    return "\n\n".join(_blocks()) + "\n"


def _blocks() -> Iterator[str]:
    commands, shared = entries()
    yield "# Commands"
    yield "<!-- Written by scripts/generate_command_reference.py from the commands' help. -->"
    yield "Without a command, `unwind-audit PATH...` runs `audit`. Every command takes `--help`."
    yield ", ".join(f"[{entry.name}](#{entry.name})" for entry in commands)
    for entry in commands:
        yield f"## {entry.name}"
        yield from map(_paragraph, (HelpParagraph(entry.usage, True), *entry.paragraphs))
        if entry.options:
            yield _table("Option", ((f"`{spelling}`", help) for spelling, help in entry.options))
        if entry.shared:
            yield f"[Shared options](#shared-options): {', '.join(f'`{name}`' for name in entry.shared)}."
    yield "## Shared options"
    yield _table("Option", ((f"`{spelling}`", help) for spelling, help in shared))
    yield "## Exit status"
    yield _table("Status", ((str(status), text) for status, text in EXIT_STATUSES.items()))


def _paragraph(paragraph: HelpParagraph) -> str:
    return f"```text\n{paragraph.text}\n```" if paragraph.verbatim else _prose(paragraph.text)


def _table(heading: str, rows: Iterable[tuple[str, str]]) -> str:
    cells = [(heading, "Meaning"), ("---", "---"), *((term, _prose(text)) for term, text in rows)]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in cells)


def _prose(text: str) -> str:
    """Escapes what Markdown would act on, outside `code`."""
    return re.sub(r"`[^`]*`|([*<])", lambda match: f"\\{match[1]}" if match[1] else match[0], text)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
