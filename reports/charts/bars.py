"""Draws bars: stacked ones of outcomes or chains, and ranges of sound stacks that are hatched from their low
end to their high.
"""

from collections.abc import Mapping, Sequence

from markupsafe import Markup

from unwind_audit.frozen import frozen
from unwind_audit.reports.charts.svg import Chart, across, el
from unwind_audit.reports.content import recordings
from unwind_audit.reports.content.figures import clipped, percent, sound_range
from unwind_audit.reports.content.projections import ProjectedPlan
from unwind_audit.reports.model.recording import Ceiling, Estimate, Recording
from unwind_audit.text import counted

_WIDTH = 760
_PITCH = 60


def bar(counts: Mapping[str, int], height: int) -> Markup:
    """Returns a stacked bar. Each key of `counts` names a fill in charts.css."""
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
    counts = recordings.counts(recording.outcomes)
    legend = _legend({name: f"{name} {percent(n, recording.samples)}" for name, n in counts.items()}, 44)
    title = f"Outcomes of {counted(recording.samples, 'sample')} on {recordings.setting(recording)}"
    return Chart(
        "outcomes", f"{title} ({recordings.kind(recording)})", el("g", bar(counts, 30), legend), _WIDTH, 62
    )


def comparison_chart(title: str, bars: Mapping[str, Mapping[str, int]]) -> Chart:
    """Returns a chart with a bar of outcomes under each label."""
    rows = [
        el("svg", el("text", label, y=12), el("svg", bar(counts, 26), y=20), y=_PITCH * index)
        for index, (label, counts) in enumerate(bars.items())
    ]
    legend = _legend({name: name for name in recordings.OUTCOMES}, _PITCH * len(rows))
    return Chart("comparison", title, el("g", rows, legend), _WIDTH, _PITCH * len(rows) + 18)


def _legend(labels: Mapping[str, str], y: int) -> list[Markup]:
    return [
        el("svg", swatch(name), el("text", label, x=18, y=11), x=index * _WIDTH // len(labels), y=y)
        for index, (name, label) in enumerate(labels.items())
    ]


_STEPS = 10
_RANGES_WIDTH = 560
_RANGE_PITCH = 42
_BAR_TOP, _BAR_HEIGHT = 19, 13
_LABEL_LENGTH = 20  # With its figure, it must fit a phone.


@frozen
class _RangeRow:
    label: str
    kind: str  # Each has its fills in charts.css.
    low: float  # From 0 to 1.
    high: float


def plan_chart(recording: Recording) -> Chart:
    def shares(estimate: Estimate | Ceiling) -> tuple[float, float]:
        low, high = recordings.expected(estimate, samples)
        return low / samples, high / samples

    samples = recording.samples or 1
    sound = (count / samples for count in recordings.sound_counts(recording))
    rows = [_RangeRow("as built", recordings.kind(recording), *sound)]
    rows += _steps([(added, shares(step)) for added, step in recordings.steps(recording.plan)])
    if recording.ceiling and shares(recording.ceiling) != (rows[-1].low, rows[-1].high):
        rows.append(_RangeRow("everything rebuilt", "estimated", *shares(recording.ceiling)))
    return _chart("plan", f"Sound stacks on {recordings.setting(recording)}, as packages are rebuilt", rows)


def outlook_chart(outlook: ProjectedPlan) -> Chart:
    rows = [_RangeRow("as built", "projected", *outlook.stages[0].mean)]
    rows += _steps([(stage.added, stage.mean) for stage in outlook.stages[1:]])
    return _chart("outlook", f"Sound stacks on {outlook.arch}, for {outlook.subject}", rows)


def _steps(steps: list[tuple[list[str], tuple[float, float]]]) -> list[_RangeRow]:
    if len(steps) > _STEPS:  # The last row stands for all the remaining steps.
        rest = [name for added, _ in steps[_STEPS - 1 :] for name in added]
        steps[_STEPS - 1 :] = [(rest, steps[-1][1])]
    rows = []
    for added, (low, high) in steps:
        label = f"+ {', '.join(added)}"
        if len(added) > 1 and len(label) > _LABEL_LENGTH:
            label = f"+ {counted(len(added), 'package')}"
        rows.append(_RangeRow(label, "estimated", low, high))
    return rows


def _chart(name: str, title: str, rows: Sequence[_RangeRow]) -> Chart:
    height = _RANGE_PITCH * len(rows)
    drawn = (
        el("svg", _row(row), y=_RANGE_PITCH * index, height=_RANGE_PITCH) for index, row in enumerate(rows)
    )
    drawing = el("svg.ranges", drawn, width="100%", height=height, role="group", aria_label=title)
    return Chart(name, title, drawing, _RANGES_WIDTH, height)


def _row(row: _RangeRow) -> list[Markup]:
    def bar(selector: str, start: float, end: float) -> Markup:
        return el(
            selector, x=across(start, 1), width=across(max(end - start, 0), 1), y=_BAR_TOP, height=_BAR_HEIGHT
        )

    share = sound_range(row.low, row.high, 1)
    figure = (el("tspan.faint", f"{row.kind} "), el(f"tspan.strong.ink-{row.kind}", share))
    return [
        el("title", f"{row.label}: {share} ({row.kind})"),
        el("text", clipped(row.label, _LABEL_LENGTH), y=13),
        el("text", figure, x="100%", dx=-2, y=13, text_anchor="end"),
        bar("rect.fill-plain", 0, 1),
        bar(f"rect.fill-{row.kind}", 0, row.low),
        bar(f"rect.fill-{row.kind}-maybe", row.low, row.high),
    ]
