"""What became of the stacks: pairs the sides' recordings and projections, and forecasts what was rebuilt."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import replace

from unwind_audit.auditor.commands.diff.pairing import paired, relative
from unwind_audit.auditor.inputs.refs import Selection
from unwind_audit.reports.content.projections import own_recordings
from unwind_audit.reports.model.diff import Effect, ProjectedEffect, Sizes
from unwind_audit.reports.model.recording import Estimate, Flames, Recording
from unwind_audit.reports.model.result import Binary, Result
from unwind_audit.rules.config.arches import canonical_arch
from unwind_audit.text import listed
from unwind_audit.unwind.blame.figures import Repairs

_NOTABLE_FALL = 0.1  # In the share of sound stacks among the samples that could be judged.
_NOTABLY_FEWER = 0.98  # Of the instructions before.


class Effects:
    """Is told of each rebuilt binary, and then gives the effects."""

    def __init__(self, old: Result, new: Result, selection: Selection) -> None:
        self._old, self._new, self._selection = old, new, selection
        pairs = _paired_recordings(old, new, selection)
        self._pairs = [(before, after) for before, after in pairs if before and after]
        self._unpaired = [each.path for pair in pairs if None in pair for each in pair if each]
        self._build_ids = [
            {module.build_id for each in pair for module in each.modules} for pair in self._pairs
        ]
        self._sizes = [Sizes()] * len(self._pairs)
        self._repaired = defaultdict[str, set[str]](set)  # Source packages, by architecture.

    def add_rebuilt(self, old: Binary, new: Binary, sizes: Sizes) -> None:
        for index, build_ids in enumerate(self._build_ids):
            if new.build_id and (old.build_id in build_ids or new.build_id in build_ids):
                self._sizes[index] += sizes

    def add_repaired(self, source: str, arch: str) -> None:
        self._repaired[canonical_arch(arch)].add(source)

    def measured(self) -> tuple[Effect, ...]:
        return tuple(
            Effect(
                arch=new.arch,
                old=old,
                new=new,
                forecast=_forecast(old.weighed(), self._repaired[canonical_arch(new.arch)]),
                sizes=sizes,
            )
            for (old, new), sizes in zip(self._pairs, self._sizes, strict=True)
        )

    def projected(self) -> tuple[ProjectedEffect, ...]:
        measured = {(new.workload, new.arch) for _, new in self._pairs}
        before, after = (
            [
                replace(each, flames=Flames(), modules=())
                for each in side.projections
                if self._selection.wants_arch(each.arch) and (each.name, each.arch) not in measured
            ]
            for side in (self._old, self._new)
        )
        pairs = paired(before, after, lambda each: (each.name, each.arch))
        return tuple(ProjectedEffect(arch=new.arch, old=old, new=new) for old, new in pairs if old and new)

    def notes(self) -> Iterator[str]:
        if self._unpaired:
            yield f"The other side has no recording to compare with {listed(self._unpaired)}."
        for old, new in self._pairs:
            place = f"{new.workload} on {new.arch}" if new.workload else new.arch
            if (old.basis == "inferred") != (new.basis == "inferred"):
                yield f"Only one recording of {place} has stack dumps, so their figures do not compare."
            elif old.emulated != new.emulated:
                yield f"Only one recording of {place} is emulated, so their figures do not compare."
            elif _has_fallen(old.weighed(), new.weighed()):
                yield f"Sound stacks fell for {place}. Recordings do not decide the exit status."
            if _gained_for_free(old, new):
                yield (
                    f"Instructions fell for {place} while its stacks became sound. So the builds differ in "
                    "more than the flag, and that change is not the flag's cost."
                )


def _paired_recordings(
    old: Result, new: Result, selection: Selection
) -> list[tuple[Recording | None, Recording | None]]:
    """By workload or file name, or as the only ones of their architecture."""

    def named(side: Result) -> list[tuple[str, Recording]]:
        return [
            (each.workload or relative(each.path, side.run.inputs), each)
            for each in own_recordings(side)
            if selection.wants_arch(each.arch)
        ]

    def alone(item: tuple[str, Recording]) -> Hashable:
        return (item[1].arch, item[1].workload) if counts[item[1].arch] == 1 else id(item)

    before, after = named(old), named(new)
    counts = Counter(each.arch for _, each in before) | Counter(each.arch for _, each in after)
    pairs = paired(before, after, lambda item: (item[0], item[1].arch), alone)
    return [(a[1] if a else None, b[1] if b else None) for a, b in pairs]


def _forecast(recording: Recording, repaired: Collection[str]) -> Estimate | None:
    rebuild = tuple(blame.name for blame in recording.blame if blame.name in repaired)
    if not rebuild:
        return None
    certain = {frozenset(repair.blockers): repair.certain for repair in recording.repairs}
    doubtful = {frozenset(repair.blockers): repair.doubtful for repair in recording.repairs}
    _, low, high = Repairs(recording.outcomes.sound, certain, doubtful).estimate(repaired)
    return Estimate(rebuild=rebuild, sound_low=low, sound_high=high)


def _has_fallen(old: Recording, new: Recording) -> bool:
    before, after = (
        side.outcomes.sound / judged if (judged := side.samples - side.outcomes.inconclusive) else None
        for side in (old, new)
    )
    return before is not None and after is not None and before - after > _NOTABLE_FALL


def _gained_for_free(old: Recording, new: Recording) -> bool:
    if not (old.instructions and new.instructions) or new.instructions > _NOTABLY_FEWER * old.instructions:
        return False
    return _has_fallen(new.weighed(), old.weighed())
