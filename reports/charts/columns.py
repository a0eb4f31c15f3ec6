"""Draws shares over time, as one stacked column for each date."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from unwind_audit.reports.charts.svg import across, el
from unwind_audit.reports.content.figures import clipped

_TOP, _HEIGHT, _FOOT = 20, 150, 22  # The room for figures, for the columns and for dates.
_MOST_LABELS = 4  # So many fit side by side on a phone.
_LABEL_LENGTH = 11
_WIDTH = 0.7  # Of a column, as a share of its place.
_FEWEST_PLACES = 3


class Column(NamedTuple):
    """Holds one date's shares, from 0 to 1, by their fills in charts.css and from the bottom up."""

    label: str
    figure: str  # It stands above the column.
    shares: Mapping[str, float]
    title: str  # It says all of the column in words.


def columns_chart(title: str, columns: Sequence[Column]) -> Markup:
    """Returns a drawing that fills the width of its page. The last column is always labelled."""
    places = max(len(columns), _FEWEST_PLACES)
    every = math.ceil(len(columns) / _MOST_LABELS)
    drawn = (
        el(
            "svg.column",
            _column(column, is_labelled=(len(columns) - 1 - index) % every == 0, is_wide=every == 1),
            x=across(index, places),
            width=across(1, places),
        )
        for index, column in enumerate(columns)
    )
    return el(
        "svg.columns", drawn, width="100%", height=_TOP + _HEIGHT + _FOOT, role="group", aria_label=title
    )


def _column(column: Column, is_labelled: bool, is_wide: bool) -> Iterator[Markup]:
    def part(fill: str, top: float, share: float) -> Markup:
        y, height = round(_TOP + _HEIGHT * (1 - top), 1), round(_HEIGHT * share, 1)
        return el(f"rect.fill-{fill}", x=across(1 - _WIDTH, 2), width=across(_WIDTH, 1), y=y, height=height)

    yield el("title", f"{column.label}: {column.title}")
    yield part("plain", 1, 1)
    top = 0.0
    for fill, share in column.shares.items():
        top += share
        if share:
            yield part(fill, top, share)
    if is_labelled:
        # A label wider than its column reaches to the left, so that the last one stays in the drawing.
        x, anchor = ("50%", "middle") if is_wide else (across(1 + _WIDTH, 2), "end")
        yield el("text.strong", column.figure, x=x, y=_TOP - 6, text_anchor=anchor)
        label = clipped(column.label, _LABEL_LENGTH)
        yield el("text.faint", label, x=x, y=_TOP + _HEIGHT + 16, text_anchor=anchor)
