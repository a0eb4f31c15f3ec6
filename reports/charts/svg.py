"""Builds SVG elements, and wraps a chart as a file. Every plain string is escaped, so a name can only ever be
text.
"""

import base64
import hashlib
import html
import pkgutil
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import TypeAlias

from markupsafe import Markup

from unwind_audit.frozen import frozen
from unwind_audit.reports.content.figures import clipped
from unwind_audit.text import printable

MAX_TEXT_LENGTH = 20_000


Child: TypeAlias = "str | Iterable[Child] | None"


def el(selector: str, *children: Child, **attributes: str | float | bool | None) -> Markup:
    """Returns an element: `el("text.key", "7", x=1)` is `<text class="key" x="1">7</text>`."""
    name, opening = _opening(selector)
    for key, value in attributes.items():
        if value is not None and value is not False:
            opening += f' {key.replace("_", "-")}="{"" if value is True else _attribute(value)}"'
    return Markup(f"{opening}>{_html(children)}</{name}>")


def _attribute(value: str | float) -> str:
    return value if isinstance(value, Markup) else _escaped(str(value))


def _html(children: Child) -> str:
    if isinstance(children, str):
        return children if isinstance(children, Markup) else _escaped(children)
    return "".join([child if isinstance(child, Markup) else _html(child) for child in children or ()])


@cache
def asset(name: str) -> Markup:
    """Returns a style sheet or script of ours, by its path under reports/."""
    return Markup((pkgutil.get_data("unwind_audit.reports", name) or b"").decode())


def csp_hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


@cache
def _opening(selector: str) -> tuple[str, str]:
    name, *classes = selector.split(".")
    return name, f'<{name} class="{html.escape(" ".join(classes))}"' if classes else f"<{name}"


@lru_cache(maxsize=4096)  # Most of a report is the same few words.
def _escaped(text: str) -> str:
    return html.escape(printable(clipped(text, MAX_TEXT_LENGTH)))


_MARGIN = 16
_TITLE_HEIGHT = 30
_TITLE_LENGTH = 120
_TITLE_CHARACTER = 9  # Its width.

# So that no fill is told from another by colour alone. Each is drawn on a 6 by 6 tile.
_PATTERNS = {
    "amber": "M-1 1l2-2M0 6l6-6M5 7l2-2",
    "red": "M0 0l6 6M0 6l6-6",
    "grey": "M2.5 3h1",
    "blamed": "M2.5 3h1",
    "projected": "M1.5 0v6M4.5 0v6",
    "estimated": "M-1 1l2-2M0 6l6-6M5 7l2-2",
    "lost": "M-1 1l2-2M0 6l6-6M5 7l2-2",
}


@frozen
class Chart:
    name: str  # The end of its file's name.
    title: str
    drawing: Markup
    width: int
    height: int


def patterns() -> Markup:
    """Returns the patterns of the fills, which each document that has a chart needs once."""
    tiles = (
        el(
            f"pattern.tile-{name}",
            el("rect", width=6, height=6),
            el("path", d=path),
            id=f"tile-{name}",
            width=6,
            height=6,
            patternUnits="userSpaceOnUse",
        )
        for name, path in _PATTERNS.items()
    )
    return el("defs", tiles)


def across(part: float, whole: float) -> str:
    """Returns an x or a width in percent, so that a chart fills any page without stretching its text."""
    return f"{round(100 * part / (whole or 1), 3):g}%"


def svg_file(chart: Chart) -> str:
    heading = clipped(chart.title, _TITLE_LENGTH)
    width = max(chart.width, _TITLE_CHARACTER * len(heading)) + 2 * _MARGIN
    height = chart.height + _TITLE_HEIGHT + 2 * _MARGIN
    drawing = el(
        "svg.chart",
        el("title", chart.title),
        el("style", asset("charts/charts.css")),
        patterns(),
        el("rect.paper", width=width, height=height),
        el("text.heading", heading, x=_MARGIN, y=_MARGIN + 14),
        el(
            "svg", chart.drawing, x=_MARGIN, y=_MARGIN + _TITLE_HEIGHT, width=chart.width, height=chart.height
        ),
        xmlns="http://www.w3.org/2000/svg",
        width=width,
        height=height,
        viewBox=f"0 0 {width} {height}",
    )
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{drawing}\n'
