"""Holds what the formats of a Diff say about stacks: before the rebuild, the forecast, and after it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from unwind_audit.reports.content import projections, recordings, stack_tables
from unwind_audit.reports.content.cells import (
    BLANK,
    Cell,
    Figure,
    Table,
    plain,
    share_range,
    without_empty_columns,
)
from unwind_audit.reports.content.figures import count_range, percent, percent_range
from unwind_audit.reports.content.projections import Study
from unwind_audit.reports.model.diff import Diff, Effect, ProjectedEffect
from unwind_audit.reports.model.recording import Recording
from unwind_audit.sampling import with_sampling_error
from unwind_audit.text import listed

NOT_MEASURED = (
    "The effect on real stacks was not measured: that needs `--workload`, or a recording on each side."
)
_FORECAST_LEAD = (
    "A forecast is made from the first recording alone, for the packages that were then rebuilt. Its range "
    "includes the sampling error."
)
_EMULATED_LEAD = "An emulated guest samples by instruction, so its shares are of instructions, not of time."
_NAMED = 3  # Of more workloads, a summary gives only the range.


def weighed(diff: Diff) -> Diff:
    effects = (replace(each, old=each.old.weighed(), new=each.new.weighed()) for each in diff.effects)
    return replace(diff, effects=tuple(effects))


def cautions(diff: Diff) -> list[str]:
    after, before = ([getattr(each, side) for each in diff.effects] for side in ("new", "old"))
    warning = recordings.false_frames(after) or recordings.false_frames(before)
    return [warning] if warning else []


def caveats(diff: Diff) -> Iterator[str]:
    """Yields what the kinds of figure in the table of workloads mean."""
    if any(each.forecast for each in diff.effects):
        yield _FORECAST_LEAD
    if any(map(is_emulated, diff.effects)):
        yield _EMULATED_LEAD
    if diff.projections:
        origin = projections.origin([each.new for each in diff.projections])
        yield f"{projections.LEAD} {origin}".strip()


def kind(effect: Effect) -> str:
    return "inferred" if "inferred" in (effect.old.basis, effect.new.basis) else "measured"


def is_emulated(effect: Effect) -> bool:
    return effect.old.emulated or effect.new.emulated


def name(effect: Effect) -> str:
    """Returns a name such as `python on s390x, emulated`."""
    return f"{_workload(effect)} on {effect.arch}" + (", emulated" if is_emulated(effect) else "")


def short_name(diff: Diff, effect: Effect) -> str:
    """Returns the workload's name, with its architecture only where the diff has several."""
    is_one_arch = len({each.arch for each in diff.effects}) == 1
    return _workload(effect) if is_one_arch else f"{_workload(effect)} on {effect.arch}"


def _workload(effect: Effect) -> str:
    """Returns its name, or else the end that the two recordings' paths share."""
    old, new = (each.path.split("/") for each in (effect.old, effect.new))
    ends = (new[-count:] for count in range(len(new), 0, -1) if new[-count:] == old[-count:])
    return effect.new.workload or "/".join(next(ends, ())) or f"{old[-1]} and {new[-1]}"


def soundness(recording: Recording) -> str:
    """Returns a share such as `11% (110 of 1,000)`."""
    counts = count_range(*recordings.sound_counts(recording))
    return f"{recordings.sound_share(recording)} ({counts} of {recording.samples:,})"


def gain(effect: Effect) -> str:
    """Returns the gain as a sentence, with any change in inconclusive samples, which moves the share too."""
    text = f"In {name(effect)}, sound stacks went from {soundness(effect.old)} to {soundness(effect.new)}"
    old, new = (side.outcomes.inconclusive / (side.samples or 1) for side in (effect.old, effect.new))
    has_moved = abs(new - old) >= recordings.NEGLIGIBLE
    text += f", and inconclusive ones from {percent(old, 1)} to {percent(new, 1)}." if has_moved else "."
    if effect.new.false_frames:
        text += f" Of the sound ones, {effect.new.false_frames:,} hold a false frame."
    return text


def forecast(effect: Effect) -> str:
    """Returns the forecast beside the measurement, or nothing if no culprit was rebuilt."""
    if not (effect.forecast and effect.old.samples and recordings.is_judged(effect.new)):
        return ""
    low, high = (n / effect.old.samples for n in recordings.expected(effect.forecast, effect.old.samples))
    (sound, at_most), samples = recordings.sound_counts(effect.new), effect.new.samples
    # The measurement has a sampling error of its own.
    least, most = (n / samples for n in with_sampling_error(sound, at_most, samples))
    measured = sound / samples
    where = "lies within it" if low <= measured <= high else "agrees with it, within its own sampling error"
    if most < low or high < least:
        miss = max(100 * (low - measured), 100 * (measured - high), 0.1)
        where = f"lies {miss:.1f} points {'below' if measured < low else 'above'} it"
    return (
        f"The forecast for rebuilding {listed(effect.forecast.rebuild)} was "
        f"{recordings.expected_share(effect.forecast, effect.old.samples)}. The measurement {where}."
    )


def overall_gain(diff: Diff) -> str:
    """Returns the gain across the recorded workloads in one sentence."""
    verb = "appears to have gone" if any(kind(each) == "inferred" for each in diff.effects) else "went"
    opening = f"The share of a profiler's samples that have sound stacks {verb}"
    judged = [each for each in diff.effects if all(map(recordings.is_judged, (each.old, each.new)))]
    if len(diff.effects) <= _NAMED or not judged:
        parts = [
            f"from {recordings.sound_share(each.old)} to {recordings.sound_share(each.new)} "
            f"in {short_name(diff, each)}"
            for each in diff.effects
        ]
        return f"{opening} {listed(parts, _NAMED)}."
    before, after = (
        f"between {words.replace(' to ', ' and ')}" if " to " in words else words
        for words in (spread(each.old for each in judged), spread(each.new for each in judged))
    )
    return f"{opening} from {before} to {after}, across {len(judged):,} workloads."


def spread(measured: Iterable[Recording]) -> str:
    """Returns the lowest and the highest share of sound stacks, such as `96% to 99%`."""
    judged = filter(recordings.is_judged, measured)
    shares = [count / each.samples for each in judged for count in recordings.sound_counts(each)]
    return percent_range(min(shares), max(shares), 1) if shares else "unknown"


def notes(effect: Effect) -> list[str]:
    """Returns what a reader must know to trust either recording."""
    return list(dict.fromkeys(effect.old.notes + effect.new.notes))


def projected_gain(effect: ProjectedEffect) -> str:
    old, new = projections.sound_share(effect.old), projections.sound_share(effect.new)
    return f"{projections.name(effect.new)} on {effect.arch} is {old} sound before, and {new} after."


def sides(effect: Effect) -> dict[str, dict[str, int]]:
    return {
        f"before: {soundness(effect.old)}": recordings.counts(effect.old.outcomes),
        f"after: {soundness(effect.new)}": recordings.counts(effect.new.outcomes),
    }


def workloads(diff: Diff) -> Table:
    """Returns one table across workloads, without the columns that none of them needs."""
    rows = [*map(_measured_row, diff.effects), *map(_projected_row, diff.projections)]
    if len({row[1] for row in rows}) == 1:
        rows = [(name, "", *figures) for name, _, *figures in rows]
    head = ("Workload", "Architecture", "Figures", "Sound before", "Forecast", "Sound after")
    return without_empty_columns(head, rows)


def _measured_row(effect: Effect) -> Sequence[Cell]:
    old, new = effect.old, effect.new
    before, after = (
        Figure(soundness(each), each.outcomes.sound / (each.samples or 1)) for each in (old, new)
    )
    expected = effect.forecast and share_range(
        *recordings.expected(effect.forecast, old.samples), old.samples
    )
    mark = "emulated" if is_emulated(effect) else kind(effect)
    return _workload(effect), effect.arch, mark, before, expected or BLANK, after


def _projected_row(effect: ProjectedEffect) -> Sequence[Cell]:
    before, after = (share_range(p.sound_low, p.sound_high, p.samples) for p in (effect.old, effect.new))
    return projections.name(effect.new), effect.arch, "projected", before, BLANK, after


def remaining(diff: Diff) -> Table:
    """Returns what still breaks each workload's stacks."""

    def row(item: tuple[str, Study]) -> Sequence[Cell]:
        title, study = item
        return title, *stack_tables.after_the_plan(study), stack_tables.beyond_flags(study)

    items: list[tuple[str, Study]] = [(name(each), each.new) for each in diff.effects]
    items += [
        (f"{projections.name(each.new)} on {each.arch}, projected", each.new) for each in diff.projections
    ]
    head = ("Workload", "Rebuild next", "Sound after that, estimated", "What may remain after any rebuild")
    return without_empty_columns(head, [each for each in map(row, items) if any(map(plain, each[1:]))])
