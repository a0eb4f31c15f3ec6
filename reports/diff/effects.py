"""What the formats of a Diff say about stacks and cost: before, the forecast, and after."""

from collections.abc import Iterator, Sequence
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
from unwind_audit.reports.content.figures import percent
from unwind_audit.reports.content.projections import Study
from unwind_audit.reports.diff.content import growth
from unwind_audit.reports.model.diff import Diff, Effect, ProjectedEffect
from unwind_audit.reports.model.recording import Recording
from unwind_audit.text import listed

NOT_MEASURED = (
    "The change in sound stacks was not measured: that needs `--workload`, or a recording on each side."
)
COST_NOT_MEASURED = (
    "The run-time cost was not measured: `--workload` or `--run` counts instructions on each side."
)
TABLE_LEAD = (
    "A forecast is estimated from the first recording alone, for the packages that were then rebuilt, and "
    "includes the sampling error. Code size is of the rebuilt binaries that a workload runs through."
)
_INSTRUCTIONS_LEAD = (
    "Emulated figures are measured in a guest, so their shares are of instructions, not of time. Its counts "
    "are of instructions too, and say nothing of cycles or cache misses."
)
_HEAD = (
    *("Workload", "Architecture", "Figures"),
    *("Sound before", "Forecast", "Sound after", "Instructions", "Code size"),
)


def weighed(diff: Diff) -> Diff:
    effects = (replace(each, old=each.old.weighed(), new=each.new.weighed()) for each in diff.effects)
    return replace(diff, effects=tuple(effects))


def cautions(diff: Diff) -> list[str]:
    after, before = ([getattr(each, side) for each in diff.effects] for side in ("new", "old"))
    warning = recordings.false_frames(after) or recordings.false_frames(before)
    return [warning] if warning else []


def caveats(diff: Diff) -> Iterator[str]:
    """What the kinds of figure in the table mean."""
    if any(map(is_emulated, diff.effects)):
        yield _INSTRUCTIONS_LEAD
    if diff.projections:
        origin = projections.origin([each.new for each in diff.projections])
        yield f"{projections.LEAD} {origin}".strip()


def kind(effect: Effect) -> str:
    return "inferred" if "inferred" in (effect.old.basis, effect.new.basis) else "measured"


def is_emulated(effect: Effect) -> bool:
    return effect.old.emulated or effect.new.emulated


def name(effect: Effect) -> str:
    """`python on s390x, emulated`."""
    return f"{_workload(effect)} on {effect.arch}" + (", emulated" if is_emulated(effect) else "")


def _workload(effect: Effect) -> str:
    """Its name, or else the end that the two recordings' paths share."""
    old, new = (each.path.split("/") for each in (effect.old, effect.new))
    ends = (new[-count:] for count in range(len(new), 0, -1) if new[-count:] == old[-count:])
    return effect.new.workload or "/".join(next(ends, ())) or f"{old[-1]} and {new[-1]}"


def soundness(recording: Recording) -> str:
    """`11% (110 of 1,000)`."""
    return f"{recordings.sound_share(recording)} ({recording.outcomes.sound:,} of {recording.samples:,})"


def gain(effect: Effect) -> str:
    """Inconclusive samples are in the denominators, so their share alone can move the figure."""
    text = f"In {name(effect)}, sound stacks went from {soundness(effect.old)} to {soundness(effect.new)}"
    old, new = (side.outcomes.inconclusive / (side.samples or 1) for side in (effect.old, effect.new))
    has_moved = abs(new - old) >= recordings.NEGLIGIBLE
    text += f", and inconclusive ones from {percent(old, 1)} to {percent(new, 1)}." if has_moved else "."
    if effect.new.false_frames:
        text += f" Of the sound ones, {effect.new.false_frames:,} hold a false frame."
    return text


def forecast(effect: Effect) -> str:
    """The forecast beside the measurement; empty if no culprit was rebuilt."""
    if not (effect.forecast and effect.old.samples and recordings.is_judged(effect.new)):
        return ""
    low, high = (
        100 * n / effect.old.samples for n in recordings.expected(effect.forecast, effect.old.samples)
    )
    measured = 100 * effect.new.outcomes.sound / effect.new.samples
    miss = max(low - measured, measured - high)
    where = "within it" if miss <= 0 else f"{miss:.1f} points {'below' if measured < low else 'above'} it"
    return (
        f"The forecast for rebuilding {listed(effect.forecast.rebuild)} was "
        f"{recordings.expected_share(effect.forecast, effect.old.samples)}, sampling error included. "
        f"The measurement lies {where}."
    )


def notes(effect: Effect) -> list[str]:
    """What a reader must know to trust either recording."""
    return list(dict.fromkeys(effect.old.notes + effect.new.notes))


def instructions(effect: Effect) -> Figure:
    old, new = effect.old.instructions, effect.new.instructions
    if not old or new is None:
        return BLANK
    change = 100 * (new - old) / old
    return Figure("0%" if old == new else f"{change:+.2f}%", change)


def cost(effect: Effect) -> str:
    sentences = []
    if change := instructions(effect).text:
        counts = f"from {effect.old.instructions:,} to {effect.new.instructions:,}"
        sentences.append(f"Instructions changed by {change}, {counts}.")
    if size := _size(effect).text:
        sentences.append(f"The rebuilt code that it runs through changed in size by {size}.")
    return " ".join(sentences)


def _size(effect: Effect) -> Figure:
    return growth(effect.sizes.old_code, effect.sizes.new_code) if effect.sizes.old_code else BLANK


def overall_cost(diff: Diff) -> str:
    """Empty if no workload was counted on both sides."""
    changes = sorted(
        (each for each in map(instructions, diff.effects) if each.text), key=lambda each: each.value
    )
    if not changes:
        return ""
    least, most = changes[0].text, changes[-1].text
    span = least if least == most else f"between {least} and {most}"
    return f"Instructions changed by {span}, counted in an emulated guest."


def projected_gain(effect: ProjectedEffect) -> str:
    old, new = projections.sound_share(effect.old), projections.sound_share(effect.new)
    return f"{projections.name(effect.new)} on {effect.arch} is {old} sound before, and {new} after."


def sides(effect: Effect) -> dict[str, dict[str, int]]:
    return {
        f"before: {soundness(effect.old)}": recordings.counts(effect.old.outcomes),
        f"after: {soundness(effect.new)}": recordings.counts(effect.new.outcomes),
    }


def workloads(diff: Diff) -> Table:
    """One table across workloads, without the columns that none of them needs."""
    rows = [*map(_measured_row, diff.effects), *map(_projected_row, diff.projections)]
    if len({row[1] for row in rows}) == 1:
        rows = [(name, "", *figures) for name, _, *figures in rows]
    return without_empty_columns(_HEAD, rows)


def _measured_row(effect: Effect) -> Sequence[Cell]:
    old, new = effect.old, effect.new
    before, after = (
        Figure(soundness(each), each.outcomes.sound / (each.samples or 1)) for each in (old, new)
    )
    expected = effect.forecast and share_range(
        *recordings.expected(effect.forecast, old.samples), old.samples
    )
    mark = "emulated" if is_emulated(effect) else kind(effect)
    figures = (before, expected or BLANK, after, instructions(effect), _size(effect))
    return _workload(effect), effect.arch, mark, *figures


def _projected_row(effect: ProjectedEffect) -> Sequence[Cell]:
    before, after = (share_range(p.sound_low, p.sound_high, p.samples) for p in (effect.old, effect.new))
    return projections.name(effect.new), effect.arch, "projected", before, BLANK, after, BLANK, BLANK


def remaining(diff: Diff) -> Table:
    """What still spoils each workload's stacks."""

    def row(item: tuple[str, Study]) -> Sequence[Cell]:
        title, study = item
        return title, *stack_tables.after_the_plan(study), stack_tables.beyond_flags(study)

    items: list[tuple[str, Study]] = [(name(each), each.new) for each in diff.effects]
    items += [
        (f"{projections.name(each.new)} on {each.arch}, projected", each.new) for each in diff.projections
    ]
    head = ("Workload", "Rebuild next", "Estimated then", "What may remain after any rebuild")
    return without_empty_columns(head, [each for each in map(row, items) if any(map(plain, each[1:]))])
