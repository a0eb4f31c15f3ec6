"""The rebuild plan as a curve: one measured point, then a band of estimates under the ceiling."""

from collections.abc import Iterator
from dataclasses import dataclass

from unwind_audit.reports.charts.canvas import Chart
from unwind_audit.reports.charts.elements import Markup, el
from unwind_audit.reports.content import wording
from unwind_audit.reports.content.figures import clipped, percent_range
from unwind_audit.reports.model.recording import Recording

_STEPS = 7
_SHORT = 4  # Points that fit a phone.
_WIDTH, _HEIGHT = 760, 320
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 756, 26, 270
_INSET = 54  # From the plot's sides to the first and last point.
_CHARACTER_WIDTH = 7


@dataclass(frozen=True, slots=True)
class _Point:
    x: int
    low: int  # In samples.
    high: int
    name: str
    kind: str


def plan_chart(recording: Recording) -> Chart:
    title = f"Sound stacks on {recording.arch} as source packages are rebuilt"
    points = _points(recording)
    drawing = el(
        "svg.curve" if len(points) > _SHORT else "svg.curve.short",
        _grid(),
        _band(points, recording.samples),
        _ceiling(recording),
        (_marker(point, recording.samples) for point in points),
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        role="img",
        aria_label=f"{title}. {wording.promise(recording)}",
    )
    return Chart("plan", title, drawing, _WIDTH, _HEIGHT)


def _points(recording: Recording) -> list[_Point]:
    steps = wording.steps(recording)
    if len(steps) > _STEPS:  # The last point stands for all the remaining steps.
        rest = [name for added, _ in steps[_STEPS - 1 :] for name in added]
        steps[_STEPS - 1 :] = [(rest, steps[-1][1])]
    spacing = (_RIGHT - _LEFT - 2 * _INSET) // len(steps)
    room = min(spacing, 2 * _INSET) // _CHARACTER_WIDTH
    sound = recording.outcomes.sound
    points = [_Point(_LEFT + _INSET, sound, sound, "as built", wording.kind(recording))]
    for added, estimate in steps:
        name = ", ".join(added)
        name = f"{len(added)} packages" if len(added) > 1 and len(name) > room - 2 else name
        label = clipped(f"+ {name}", room)
        points.append(
            _Point(points[-1].x + spacing, estimate.sound_low, estimate.sound_high, label, "estimated")
        )
    return points


def _y(count: int, samples: int) -> float:
    return round(_BOTTOM - (_BOTTOM - _TOP) * count / (samples or 1), 1)


def _grid() -> Iterator[Markup]:
    for share in range(0, 101, 25):
        y = _y(share, 100)
        yield el("line.grid", x1=_LEFT, x2=_RIGHT, y1=y, y2=y)
        yield el("text.faint", f"{share}%", x=_LEFT - 8, y=y + 4, text_anchor="end")


def _band(points: list[_Point], samples: int) -> Iterator[Markup]:
    highs = [f"{point.x},{_y(point.high, samples)}" for point in points]
    lows = [f"{point.x},{_y(point.low, samples)}" for point in points]
    yield el("polygon.band", points=" ".join(highs + lows[::-1]))
    yield el("polyline.forecast", points=" ".join(lows))


def _ceiling(recording: Recording) -> Iterator[Markup]:
    if ceiling := recording.ceiling:
        y = _y(ceiling.sound_high, recording.samples)
        words = (
            f"ceiling for flags: {percent_range(ceiling.sound_low, ceiling.sound_high, recording.samples)}"
        )
        yield el("line.ceiling", x1=_LEFT, x2=_RIGHT, y1=y, y2=y)
        yield el("text.faint", words, x=_LEFT + 2, y=y - 8)


def _marker(point: _Point, samples: int) -> Iterator[Markup]:
    low, high = _y(point.low, samples), _y(point.high, samples)
    is_estimate = point.kind == "estimated"
    if is_estimate:
        yield el("path.range", d=f"M{point.x - 5} {high}h10m-5 0V{low}")
    yield el("circle.estimate" if is_estimate else "circle.measure", cx=point.x, cy=low, r=5)
    figure = percent_range(point.low, point.high, samples)
    # Below and to the right of the rising line, where there is room.
    x, y = (point.x + 14, low + 24) if low + 28 < _BOTTOM else (point.x - 6, high - 12)
    yield el("text.strong.halo" + (".guess" if is_estimate else ""), figure, x=x, y=y, text_anchor="middle")
    yield el("text", point.name, x=point.x, y=_BOTTOM + 22, text_anchor="middle")
    yield el("text.faint", point.kind, x=point.x, y=_BOTTOM + 42, text_anchor="middle")
