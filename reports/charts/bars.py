"""Stacked bars of outcomes or chains."""

from collections.abc import Mapping

from unwind_audit.reports import wording
from unwind_audit.reports.charts.canvas import Chart, across
from unwind_audit.reports.effect import Recording
from unwind_audit.reports.elements import Markup, el
from unwind_audit.reports.figures import percent
from unwind_audit.text import counted

_WIDTH = 760


def bar(counts: Mapping[str, int], height: int) -> Markup:
    """`counts` is by outcome or by chain; each has a fill in charts.css."""
    total, start, parts = sum(counts.values()), 0, []
    titles = {name: f"{name}: {count:,} ({percent(count, total)})" for name, count in counts.items() if count}
    for name, title in titles.items():
        x, width = across(start, total), across(counts[name], total)
        parts.append(el(f"rect.fill-{name}", el("title", title), x=x, width=width, height=height))
        start += counts[name]
    return el(
        "svg.bar", parts, width="100%", height=height, role="img", aria_label=", ".join(titles.values())
    )


def swatch(name: str) -> Markup:
    return el(
        "svg.swatch", el(f"rect.fill-{name}", width=12, height=12), width=12, height=12, aria_hidden="true"
    )


def outcomes_chart(recording: Recording) -> Chart:
    counts = wording.counts(recording.outcomes)
    legend = (
        el(
            "svg",
            swatch(name),
            el("text", f"{name} {percent(count, recording.samples)}", x=18, y=11),
            x=150 * i,
            y=44,
        )
        for i, (name, count) in enumerate(counts.items())
    )
    title = (
        f"Outcomes of {counted(recording.samples, 'sample')} on {recording.arch} ({wording.kind(recording)})"
    )
    return Chart("outcomes", title, el("g", bar(counts, 30), legend), _WIDTH, 62)
