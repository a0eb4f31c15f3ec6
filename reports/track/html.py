"""Fills html/templates/board.html with the state of a mass rebuild."""

from collections.abc import Callable

from markupsafe import Markup

from unwind_audit.reports.charts.columns import Column, columns_chart
from unwind_audit.reports.content.figures import percent, sound_range
from unwind_audit.reports.html.environment import page
from unwind_audit.reports.model.track import Snapshot, State, Track
from unwind_audit.reports.track import content
from unwind_audit.text import counted

# From the bottom of a column to its top: what is settled, what is stuck, and what has not begun.
_STACKED: tuple[State, ...] = ("done", "waived", "no-option", "blocked", "needs-work", "waiting")


def render(track: Track) -> str:
    """Returns the board as one page, which loads nothing."""
    now = track.history[-1]
    return page(
        "board.html",
        content.title(track),
        track=track,
        content=content,
        now=now,
        counts={state: now.counts[state] for state in _STACKED if now.counts[state]},
        used_states=[state for state in _STACKED if any(each.counts[state] for each in track.history)],
        verdict=_verdict(track),
        sound=_sound(now, ""),
        charts=_charts(track),
        has_many_arches=len({source.arch for source in track.sources}) > 1,
    )


def _verdict(track: Track) -> tuple[str, str, str]:
    """Returns the banner's colour, sentence and label. A rebuild that is under way has not `passed`."""
    state, sentence = content.verdict(track)
    counts = track.history[-1].counts
    if state == "passed" and (counts["waiting"] or counts["blocked"]):
        return "waiting", sentence, "Under way"
    return state, sentence, {"passed": "Finished", "failed": "Needs work", "incomplete": "Incomplete"}[state]


def _charts(track: Track) -> dict[str, tuple[str, Markup]]:
    """Returns the title and the drawing of each chart that has something to show."""
    kinds: dict[str, tuple[str, Callable[[Snapshot, str], Column]]] = {
        "packages": ("Source packages that are done", _packages),
        "programs": ("Programs whose libraries are all done", _programs),
        "stacks": ("Sound stacks", _sound),
    }
    charts = {}
    for name, (title, column) in kinds.items():
        columns = list(map(column, track.history, content.labels(track)))
        if any(each.shares for each in columns):
            charts[name] = title, columns_chart(title, columns)
    return charts


def _packages(snapshot: Snapshot, label: str) -> Column:
    counts, total = snapshot.counts, sum(snapshot.counts.values())
    shares: dict[str, float] = {state: counts[state] / total for state in _STACKED if counts[state]}
    title = ", ".join(f"{counts[state]:,} {state}" for state in _STACKED if counts[state])
    return Column(label, percent(counts["done"], total), shares, title)


def _programs(snapshot: Snapshot, label: str) -> Column:
    done, total = snapshot.programs_done, snapshot.programs
    shares = {"done": done / total} if total else {}
    return Column(label, percent(done, total), shares, f"{done:,} of {counted(total, 'program')}")


def _sound(snapshot: Snapshot, label: str) -> Column:
    """Returns the range of the mean of the projected workloads."""
    if not (workloads := snapshot.workloads):
        return Column(label, "n/a", {}, "no workload was projected")
    low = sum(each.sound_low / (each.samples or 1) for each in workloads) / len(workloads)
    high = sum(each.sound_high / (each.samples or 1) for each in workloads) / len(workloads)
    figure = sound_range(low, high, 1)
    title = f"{figure} for the mean of {counted(len(workloads), 'workload')}"
    return Column(label, figure, {"projected": low, "projected-maybe": high - low}, title)
