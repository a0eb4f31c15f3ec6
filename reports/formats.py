"""Renders a Result in each format. A format's code is imported only when it is asked for."""

from collections.abc import Iterable
from typing import Literal, TypeGuard, get_args

from unwind_audit.errors import UsageError
from unwind_audit.reports.model.result import Result

Format = Literal["text", "json", "html", "markdown", "wiki", "csv", "sarif", "junit", "tmt"]
FORMATS: tuple[Format, ...] = get_args(Format)

SUFFIXES: dict[str, Format] = {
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
    """Returns the result as text, json, html, markdown, wiki, csv, sarif, junit or tmt."""
    return "".join(pieces(result, format))


def pieces(result: Result, format: str) -> Iterable[str]:
    """Returns the text of `render` a part at a time, since that of a distribution is too large to hold."""
    if not _is_known(format):
        raise UsageError(f"unknown format {format!r}", f"the formats are {', '.join(FORMATS)}")
    match format:  # mypy fails this if a format has no case.
        case "text":
            from unwind_audit.reports.terminal import summary

            return [summary.render(result)]
        case "json":
            from unwind_audit.reports.model import codec

            return codec.json_pieces(result)
        case "html":
            from unwind_audit.reports.html import report

            return [report.render(result)]
        case "markdown" | "wiki":
            return pieces_with_charts(result, format, None)[0]
        case "csv":
            from unwind_audit.reports.ci import spreadsheet

            return spreadsheet.pieces(result)
        case "sarif":
            from unwind_audit.reports.ci import sarif

            return sarif.pieces(result)
        case "junit":
            from unwind_audit.reports.ci import junit

            return junit.pieces(result)
        case "tmt":
            from unwind_audit.reports.ci import tmt

            return tmt.pieces(result)


def _is_known(format: str) -> TypeGuard[Format]:
    return format in FORMATS


def pieces_with_charts(result: Result, format: str, stem: str | None) -> tuple[Iterable[str], dict[str, str]]:
    """Returns the text of a file named `stem`, and the SVG files, by name, that it expects beside it."""
    if format not in ("markdown", "wiki"):
        return pieces(result, format), {}
    from unwind_audit.reports.proposal import markup, proposal

    return markup.write(proposal.blocks(result), format, stem)
