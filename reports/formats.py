"""The formats that a Result renders to. Each is imported only when it is asked for."""

import importlib

from unwind_audit.errors import UsageError
from unwind_audit.reports.model.result import Result

# Format: (module, function).
_RENDERERS = {
    "text": ("terminal.summary", "render"),
    "json": ("model.codec", "to_json"),
    "html": ("html.report", "render"),
    "markdown": ("proposal.proposal", "render_markdown"),
    "wiki": ("proposal.proposal", "render_wiki"),
    "csv": ("ci.spreadsheet", "render"),
    "sarif": ("ci.sarif", "render"),
    "junit": ("ci.junit", "render"),
    "tmt": ("ci.tmt", "render"),
}
FORMATS = tuple(_RENDERERS)

SUFFIXES = {
    ".html": "html",
    ".json": "json",
    ".json.gz": "json",
    ".md": "markdown",
    ".wiki": "wiki",
    ".csv": "csv",
    ".txt": "text",
    ".sarif": "sarif",
    ".xml": "junit",
    ".yaml": "tmt",
}


def render(result: Result, format: str) -> str:
    """The result as text, json, html, markdown, wiki, csv, sarif, junit or tmt."""
    if format not in _RENDERERS:
        raise UsageError(f"unknown format {format!r}", f"the formats are {', '.join(FORMATS)}")
    module, function = _RENDERERS[format]
    text: str = getattr(importlib.import_module(f"unwind_audit.reports.{module}"), function)(result)
    return text


def render_with_charts(result: Result, format: str, stem: str) -> tuple[str, dict[str, str]]:
    """The text of a file named `stem`, and the SVG files, by name, that it expects beside it."""
    if format not in ("markdown", "wiki"):
        return render(result, format), {}
    from unwind_audit.reports.proposal import markup, proposal

    return markup.write(proposal.blocks(result), format, stem)
