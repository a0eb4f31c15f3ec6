"""Shares of sound stacks as bars: solid up to the low end of a range, and hatched from there to the high."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from unwind_audit.reports.charts.canvas import Chart, across
from unwind_audit.reports.charts.elements import el
from unwind_audit.reports.content import wording
from unwind_audit.reports.content.figures import clipped, percent_range
from unwind_audit.reports.content.projections import Outlook
from unwind_audit.reports.model.recording import Ceiling, Estimate, Recording
from unwind_audit.text import counted

_STEPS = 10
_RANGES_WIDTH = 560
_RANGE_PITCH = 42
_BAR_TOP, _BAR_HEIGHT = 19, 13
_LABEL_LENGTH = 20  # With its figure, it must fit a phone.


@dataclass(frozen=True, slots=True)
class _RangeRow:
    label: str
    kind: str  # Each has its fills in charts.css.
    low: float  # From 0 to 1.
    high: float


def plan_chart(recording: Recording) -> Chart:
    def shares(estimate: Estimate | Ceiling) -> tuple[float, float]:
        low, high = wording.expected(estimate, samples)
        return low / samples, high / samples

    samples = recording.samples or 1
    sound = recording.outcomes.sound / samples
    rows = [_RangeRow("as built", wording.kind(recording), sound, sound)]
    rows += _steps([(added, shares(step)) for added, step in wording.steps(recording.plan)])
    if recording.ceiling and shares(recording.ceiling) != (rows[-1].low, rows[-1].high):
        rows.append(_RangeRow("everything rebuilt", "estimated", *shares(recording.ceiling)))
    return _chart("plan", f"Sound stacks on {wording.setting(recording)}, as packages are rebuilt", rows)


def outlook_chart(outlook: Outlook) -> Chart:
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

    share = percent_range(row.low, row.high, 1)
    figure = (el("tspan.faint", f"{row.kind} "), el(f"tspan.strong.ink-{row.kind}", share))
    return [
        el("title", f"{row.label}: {share} ({row.kind})"),
        el("text", clipped(row.label, _LABEL_LENGTH), y=13),
        el("text", figure, x="100%", dx=-2, y=13, text_anchor="end"),
        bar("rect.fill-plain", 0, 1),
        bar(f"rect.fill-{row.kind}", 0, row.low),
        bar(f"rect.fill-{row.kind}-maybe", row.low, row.high),
    ]
