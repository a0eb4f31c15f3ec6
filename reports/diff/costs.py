"""Holds what the formats of a Diff say about the cost: in instructions, in time and in size."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil, hypot
from typing import NamedTuple

from unwind_audit.reports.content import cost
from unwind_audit.reports.content.cells import BLANK, Cell, Figure, Table, without_empty_columns
from unwind_audit.reports.content.figures import size
from unwind_audit.reports.diff import content, effects
from unwind_audit.reports.model.diff import Diff, Difference, Effect, Timing
from unwind_audit.text import counted, listed

TIMINGS_LEAD = (
    "A benchmark whose 95% interval includes 0% is not shown to have changed. The intervals cover the noise "
    "between runs, and assume that the machine was equally quiet for both sides."
)
_COUNTS_LEAD = (
    "Instructions are counted in an emulated guest, over several runs; ± gives the 95% interval, in points. "
    "The code size is of the rebuilt binaries that a workload runs through."
)
_UNKNOWN_ERROR = 0.0033  # Of a single count, as a share of it. Results of earlier releases have no other.
_NOT_THE_COST = (
    "The builds before and after differ in more than the flag, so the measured changes are not its cost."
)
_NOT_RUN = "The cost at run time was not measured, which does not mean that there is none."
_USE_A_CONTROL = "For that, compare with a control: the same sources, built in the same way without the flag."


class CountedChange(NamedTuple):
    """Holds a change in percent, and half the width of its 95% interval."""

    percent: float
    error: float

    @property
    def text(self) -> str:
        """Returns the change with the digits that its error leaves, such as `+2.7% ± 0.3`."""
        digits = 1 if self.error < 1 else 0
        error = max(ceil(self.error * 10**digits), 1) / 10**digits
        return f"{_signed(self.percent, digits)} ± {error:.{digits}f}"


def instructions(effect: Effect) -> CountedChange | None:
    """Returns the change in a workload's instructions, if both sides counted them."""
    old, new = effect.old.instructions, effect.new.instructions
    if not (old and new):
        return None
    errors = (
        _UNKNOWN_ERROR if error is None else error / count
        for error, count in ((effect.old.instructions_error, old), (effect.new.instructions_error, new))
    )
    return CountedChange(100 * (new - old) / old, 100 * new / old * hypot(*errors))


def mean_instructions(diff: Diff) -> CountedChange | None:
    """Returns the geometric mean of the changes across the workloads that were counted."""
    if not (changes := list(filter(None, map(instructions, diff.effects)))):
        return None
    error = hypot(*(each.error for each in changes)) / len(changes)
    return CountedChange(cost.mean_change([each.percent for each in changes]), error)


def mean_time(diff: Diff) -> tuple[float, float, float]:
    """Returns the geometric mean of the changes in time, and the ends of its 95% interval."""
    mean = cost.mean_change([each.change for each in diff.timings])
    errors = ((100 + each.high) / max(100 + each.change, 1e-9) - 1 for each in diff.timings)
    factor = 1 + hypot(*errors) / len(diff.timings)
    return mean, (100 + mean) / factor - 100, (100 + mean) * factor - 100


def differences(diff: Diff) -> list[Difference]:
    """Returns each way in which the sides differ besides the flag, once."""
    of_guests = (each for effect in diff.effects for each in effect.differences if not each.sources)
    return [*diff.differences, *{each.what: each for each in of_guests}.values()]


def is_of_the_flag(diff: Diff) -> bool:
    """Tells whether the changes are the flag's cost: something gained it, and nothing else differs."""
    return bool(diff.flag_changes) and not differences(diff)


def summary(diff: Diff) -> str:
    """Returns the whole cost in a few sentences. If more than the flag differs, only a forecast holds."""
    sentences = (_instructions_sentence(diff), _time_sentence(diff), _size_sentence(diff))
    figures = " ".join(filter(None, sentences))
    if figures and differences(diff):
        rebuilt = [replace(each.old, cost_forecast=each.cost_forecast) for each in diff.effects]
        figures = f"{cost.overall_forecast(rebuilt)} {_NOT_THE_COST}".strip()
    elif figures and not diff.flag_changes:
        figures = f"No package gained the flag, so these figures are not the flag's cost. {figures}"
    if diff.timings:
        return figures
    unmeasured = "Time on real hardware was not measured." if mean_instructions(diff) else _NOT_RUN
    return f"{figures} {unmeasured}".strip()


def headlines(diff: Diff) -> Iterator[tuple[str, str, str]]:
    """Yields the name, the figure and a remark for each kind of cost that was measured."""
    warning = "" if is_of_the_flag(diff) else " Not the flag's cost."
    if mean := mean_instructions(diff):
        count = len(list(filter(None, map(instructions, diff.effects))))
        yield "Instructions", mean.text, f"Mean of {counted(count, 'emulated workload')}.{warning}"
    if diff.timings:
        change, low, high = mean_time(diff)
        subject = counted(len(diff.timings), "benchmark")
        yield "Run time", _signed(change), f"Mean of {subject}; 95% interval {interval(low, high)}.{warning}"
    old, new = diff.total.sizes.old_code, diff.total.sizes.new_code
    if old:
        yield (
            "Size of the rebuilt code",
            content.growth(old, new).text,
            f"{size(old)} to {size(new)}.{warning}",
        )


def other_differences(diff: Diff) -> Iterator[str]:
    """Yields a sentence for each way in which the sides differ besides the flag, and then what to do."""
    found = differences(diff)
    for each in found:
        where = f" in {listed(each.sources)}" if each.sources else ""
        example = f"{each.sources[0]}, for one: {each.example}" if each.sources[1:] else each.example
        yield f"Besides the flag, the builds differ by {each.what}{where} ({example})."
    if found:
        yield f"What the flag itself costs is therefore unknown. {_USE_A_CONTROL}"


def of_workload(effect: Effect) -> str:
    """Returns the counted cost of one workload beside its forecast, or nothing if it was not counted."""
    if not (change := instructions(effect)):
        return ""
    text = f"Instructions changed by {change.text}."
    if effect.differences:
        return f"{text} That is not the flag's cost, since the builds differ in more."
    if forecast := effect.cost_forecast:
        text += f" The forecast, made before the rebuild, was {cost.forecast_range(forecast)}."
    return text


def counts_lead(diff: Diff) -> str:
    """Says how to read the table of `counts`."""
    if not any(map(instructions, diff.effects)):
        return ""
    has_forecast = any(effect.cost_forecast for effect in diff.effects)
    return " ".join(filter(None, (_COUNTS_LEAD, cost.HOW_FORECAST if has_forecast else "", cost.NOT_TIME)))


def counts(diff: Diff) -> Table:
    """Returns the forecast and the counted cost of each workload side by side, with their mean."""

    def row(effect: Effect, change: CountedChange) -> Sequence[Cell]:
        forecast, sizes = effect.cost_forecast, effect.sizes
        return (
            effects.short_name(diff, effect),
            *(_millions(side.instructions or 0) for side in (effect.old, effect.new)),
            Figure(cost.forecast_range(forecast), forecast.high) if forecast else BLANK,
            Figure(change.text, change.percent),
            content.growth(sizes.old_code, sizes.new_code) if sizes.old_code else BLANK,
            listed([each.what for each in effect.differences]),
        )

    rows = [row(effect, change) for effect in diff.effects if (change := instructions(effect))]
    if len(rows) > 1 and (mean := mean_instructions(diff)):
        rows.append(("Geometric mean", BLANK, BLANK, BLANK, Figure(mean.text, mean.percent), BLANK, ""))
    head = ("Workload", "Instructions before", "After", "Forecast", "Counted", "Code size")
    return without_empty_columns((*head, "Also differs by"), rows)


def timings(diff: Diff) -> Table:
    """Returns the change in time of each benchmark, the worst first."""

    def row(each: Timing) -> Sequence[Cell]:
        return (
            each.name,
            *map(_duration, (each.old_seconds, each.new_seconds)),
            Figure(_signed(each.change), each.change),
            Figure(interval(each.low, each.high), each.low),
            Figure(f"{each.old_runs:,} and {each.new_runs:,}", each.new_runs),
        )

    head = ("Benchmark", "Time before", "Time after", "Change", "95% interval", "Runs")
    return Table(head, sorted(diff.timings, key=lambda each: -each.change), row)


def interval(low: float, high: float) -> str:
    return f"{_signed(low)} to {_signed(high)}"


def _instructions_sentence(diff: Diff) -> str:
    found = [(change, effect) for effect in diff.effects if (change := instructions(effect))]
    if not (mean := mean_instructions(diff)):
        return ""
    worst, effect = max(found, key=lambda pair: pair[0].percent)
    name = effects.short_name(diff, effect)
    if len(found) == 1:
        return f"In an emulator, the number of instructions that {name} executes changed by {worst.text}."
    return (
        f"In an emulator, the number of instructions executed changed by {mean.text} (geometric mean of "
        f"{len(found):,} workloads, with its 95% interval); the worst case is {name}, at {worst.text}."
    )


def _time_sentence(diff: Diff) -> str:
    if not diff.timings:
        return ""
    worst = max(diff.timings, key=lambda each: each.change)
    figure = f"{_signed(worst.change)} (95% interval {interval(worst.low, worst.high)})"
    if len(diff.timings) == 1:
        return f"The run time of {worst.name} changed by {figure}."
    mean, low, high = mean_time(diff)
    return (
        f"Run time changed by {_signed(mean)} (geometric mean of {counted(len(diff.timings), 'benchmark')}, "
        f"95% interval {interval(low, high)}); the worst case is {worst.name}, at {figure}."
    )


def _size_sentence(diff: Diff) -> str:
    return content.size_sentence(diff.total.sizes) if diff.total.sizes.old_code else ""


def _signed(percent: float, digits: int = 1) -> str:
    return f"{percent:+,.{digits}f}%" if round(percent, digits) else f"{0:.{digits}f}%"


def _millions(count: int) -> Figure:
    return Figure(f"{count / 1e6:,.1f} million" if count >= 1e6 else f"{count:,}", count)


def _duration(seconds: float) -> Figure:
    scale, unit = next(
        (each for each in ((1, "s"), (1e3, "ms"), (1e6, "µs")) if seconds * each[0] >= 1), (1e9, "ns")
    )
    return Figure(f"{seconds * scale:,.{1 if seconds * scale >= 100 else 2}f} {unit}", seconds * 1e6)
