"""What all charts share: their patterns, and the wrapping that makes one a file."""

from dataclasses import dataclass

from markupsafe import Markup

from unwind_audit.reports.charts.elements import asset, el
from unwind_audit.reports.content.figures import clipped

_MARGIN = 16
_TITLE_HEIGHT = 30
_TITLE_LENGTH = 120
_TITLE_CHARACTER = 9  # Its width.

# So that no fill is told from another by colour alone. Each is drawn on a 6 by 6 tile.
_PATTERNS = {
    "amber": "M-1 1l2-2M0 6l6-6M5 7l2-2",
    "red": "M0 0l6 6M0 6l6-6",
    "grey": "M2.5 3h1",
    "blamed": "M1 1.5h1M4 4.5h1",
    "projected": "M1.5 0v6M4.5 0v6",
    "estimated": "M-1 1l2-2M0 6l6-6M5 7l2-2",
    "lost": "M-1 1l2-2M0 6l6-6M5 7l2-2",
}


@dataclass(frozen=True, slots=True)
class Chart:
    name: str  # The end of its file's name.
    title: str
    drawing: Markup
    width: int
    height: int


def patterns() -> Markup:
    """Once in each document that has a chart."""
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
    """An x or a width. In percent, so that a chart fills any page without stretching its text."""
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
