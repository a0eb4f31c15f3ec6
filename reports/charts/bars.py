"""Stacked bars of outcomes or chains."""

from collections.abc import Mapping

from markupsafe import Markup

from unwind_audit.reports.charts.canvas import Chart, across
from unwind_audit.reports.charts.elements import el
from unwind_audit.reports.content import wording
from unwind_audit.reports.content.figures import percent
from unwind_audit.reports.model.recording import Recording
from unwind_audit.text import counted

_WIDTH = 760
_PITCH = 60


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
    legend = _legend({name: f"{name} {percent(n, recording.samples)}" for name, n in counts.items()}, 44)
    title = f"Outcomes of {counted(recording.samples, 'sample')} on {wording.setting(recording)}"
    return Chart(
        "outcomes", f"{title} ({wording.kind(recording)})", el("g", bar(counts, 30), legend), _WIDTH, 62
    )


def comparison_chart(title: str, bars: Mapping[str, Mapping[str, int]]) -> Chart:
    """A bar of outcomes under each label."""
    rows = [
        el("svg", el("text", label, y=12), el("svg", bar(counts, 26), y=20), y=_PITCH * index)
        for index, (label, counts) in enumerate(bars.items())
    ]
    legend = _legend({name: name for name in wording.OUTCOMES}, _PITCH * len(rows))
    return Chart("comparison", title, el("g", rows, legend), _WIDTH, _PITCH * len(rows) + 18)


def _legend(labels: Mapping[str, str], y: int) -> list[Markup]:
    return [
        el("svg", swatch(name), el("text", label, x=18, y=11), x=index * _WIDTH // len(labels), y=y)
        for index, (name, label) in enumerate(labels.items())
    ]
