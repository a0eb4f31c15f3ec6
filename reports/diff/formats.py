"""The formats of a Diff."""

from collections.abc import Iterable
from dataclasses import asdict
from itertools import chain

from unwind_audit.reports.ci import spreadsheet
from unwind_audit.reports.diff import content, proposal, terminal
from unwind_audit.reports.model.codec import to_json
from unwind_audit.reports.model.diff import Diff
from unwind_audit.reports.proposal import markup
from unwind_audit.reports.terminal.screen import Screen

FORMATS = ("text", "json", "html", "markdown", "wiki", "csv")

_COLUMNS = (
    *("source", "package", "arch", "change", "old_version", "new_version"),
    *("old_code", "new_code", "old_tables", "new_tables", "details"),
)


def pieces_with_charts(diff: Diff, format: str, stem: str | None) -> tuple[Iterable[str], dict[str, str]]:
    """The text of a file named `stem`, and the SVG files, by name, that it expects beside it."""
    if format in ("markdown", "wiki"):
        return markup.write(proposal.blocks(diff), format, stem)
    return {"text": _text, "json": _json, "html": _html, "csv": _csv}[format](diff), {}


def render_with_charts(diff: Diff, format: str, stem: str | None) -> tuple[str, dict[str, str]]:
    text, charts = pieces_with_charts(diff, format, stem)
    return "".join(text), charts


def _text(diff: Diff) -> Iterable[str]:
    screen = Screen()
    terminal.draw(screen, diff)
    return [screen.text()]


def _json(diff: Diff) -> Iterable[str]:
    return [to_json(diff)]


def _csv(diff: Diff) -> Iterable[str]:
    unread = (
        {"package": problem.input, "change": "unreadable", "details": problem.message}
        for problem in diff.old.problems + diff.new.problems
    )
    changes = (
        asdict(each) | asdict(each.sizes) | {"details": content.what_changed(each.details)}
        for each in diff.changes
    )
    return spreadsheet.lines(_COLUMNS, chain(unread, changes))


def _html(diff: Diff) -> Iterable[str]:
    from unwind_audit.reports.diff import html  # Jinja is slow to import.

    return [html.render(diff)]
