"""Draws the change in each benchmark's time as a mark, with its 95% interval as a bar."""

from collections.abc import Sequence
from math import ceil, floor, log10

from markupsafe import Markup

from unwind_audit.reports.charts.svg import Chart, across, el
from unwind_audit.reports.content.figures import clipped
from unwind_audit.reports.model.diff import Timing

MAX_ROWS = 30
_WIDTH, _PITCH, _AXIS = 720, 38, 22
_LABEL_LENGTH = 32
_MOST_STEPS = 8


def timings_chart(timings: Sequence[Timing]) -> Chart:
    """Returns the chart of the benchmarks that lost most time, the worst first."""
    shown = sorted(timings, key=lambda each: -each.change)[:MAX_ROWS]
    least, most = min(0, *(each.low for each in shown)), max(0.1, *(each.high for each in shown))
    magnitude = 10.0 ** floor(log10((most - least) / _MOST_STEPS))
    step = next(n * magnitude for n in (1, 2, 5, 10) if n * magnitude * _MOST_STEPS >= most - least)
    ticks = [step * n for n in range(floor(least / step), ceil(most / step) + 1)]
    start, span = ticks[0] - step / 2, ticks[-1] - ticks[0] + step

    def x(percent: float) -> str:
        return across(percent - start, span)

    def row(each: Timing) -> list[Markup]:
        figure, interval = f"{each.change:+.1f}%", f"{each.low:+.1f}% to {each.high:+.1f}%"
        words = (el("tspan.strong", figure), el("tspan.faint", f" ({interval})"))
        return [
            el("title", f"{each.name}: {figure} ({interval})"),
            el("text", clipped(each.name, _LABEL_LENGTH), y=12),
            el("text", words, x="100%", dx=-2, y=12, text_anchor="end"),
            el("rect.fill-plain", width="100%", y=23, height=2),
            el("rect.fill-tint0", x=x(each.low), width=across(each.high - each.low, span), y=18, height=12),
            el("rect.fill-inconclusive", x=x(0), width=2, y=16, height=16, transform="translate(-1)"),
            el("circle.fill-measured", cx=x(each.change), cy=24, r=4),
        ]

    bottom = _PITCH * len(shown)
    rows = (el("svg", row(each), y=_PITCH * n, height=_PITCH) for n, each in enumerate(shown))
    labels = (
        el("text.faint", f"{tick:+g}%" if tick else "0%", x=x(tick), y=bottom + 12, text_anchor="middle")
        for tick in ticks
    )
    title = "Change in run time, with its 95% interval"
    title += f": the worst {MAX_ROWS} of {len(timings):,}" if len(timings) > MAX_ROWS else ""
    drawing = el("svg", rows, labels, width="100%", height=bottom + _AXIS, role="group", aria_label=title)
    return Chart("timings", title, drawing, _WIDTH, bottom + _AXIS)
