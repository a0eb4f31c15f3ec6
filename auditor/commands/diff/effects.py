"""Pairs the recordings and projections of two sides, and forecasts the gain and cost of what was rebuilt."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field, replace

from unwind_audit.auditor.commands.diff.differences import (
    Clue,
    Differences,
    between_binaries,
    between_packages,
)
from unwind_audit.auditor.commands.diff.pairing import paired, relative
from unwind_audit.auditor.inputs.refs import Selection
from unwind_audit.auditor.replay.cost import for_rebuild
from unwind_audit.reports.content.projections import own_recordings
from unwind_audit.reports.model.diff import Difference, Effect, FlagChange, ProjectedEffect, Sizes
from unwind_audit.reports.model.recording import Estimate, Flames, Recording
from unwind_audit.reports.model.result import Binary, Package, Result
from unwind_audit.rules.config.arches import canonical_arch
from unwind_audit.text import listed
from unwind_audit.unwind.blame.figures import Repairs

_NOTABLE_FALL = 0.1  # In the share of sound stacks among the samples that could be judged.
_NOTABLY_FEWER = 0.99  # Of the instructions before.


@dataclass(slots=True)
class _RecordingPair:
    old: Recording
    new: Recording
    build_ids: set[str | None]  # Of the modules of both.
    rebuilt: set[str | None] = field(default_factory=set)  # Those of them that the two sides hold.
    sizes: Sizes = field(default_factory=Sizes)
    differences: Differences = field(default_factory=Differences)


class Effects:
    """Is told of each rebuilt binary, and then gives the effects."""

    def __init__(self, old: Result, new: Result, selection: Selection) -> None:
        self._old, self._new, self._selection = old, new, selection
        pairs = _paired_recordings(old, new, selection)
        self._pairs = [
            _RecordingPair(before, after, {module.build_id for module in before.modules + after.modules})
            for before, after in pairs
            if before and after
        ]
        self._unpaired = [each.path for pair in pairs if None in pair for each in pair if each]
        self._repaired = defaultdict[str, set[str]](set)  # Source packages, by architecture.
        self._kinds = defaultdict[str, Counter[str]](Counter)  # Of the rebuilt packages, by architecture.
        self._differences = Differences()

    def add_rebuilt(self, old: Binary, new: Binary, sizes: Sizes, packages: tuple[Package, Package]) -> None:
        """Takes note of two builds of one file. `packages` hold the old one and the new one."""
        package = packages[1]
        source = package.source or package.name
        clues = [*between_packages(*packages), *between_binaries(old, new)]
        self._differences.add(source, clues)
        self._kinds[canonical_arch(package.arch)][package.kind] += 1
        for pair in self._pairs:
            if new.build_id and (old.build_id in pair.build_ids or new.build_id in pair.build_ids):
                pair.rebuilt |= {old.build_id, new.build_id}
                pair.sizes += sizes
                pair.differences.add(source, clues)

    def add_repaired(self, source: str, arch: str) -> None:
        self._repaired[canonical_arch(arch)].add(source)

    def flag_changes(self) -> tuple[FlagChange, ...]:
        """Returns, for each architecture, the flags and the source packages that gained the chain."""
        flags = {canonical_arch(check.arch): check.flags for check in self._new.checks if check.flags}
        return tuple(
            FlagChange(arch=arch, flags=flags[arch], kind=kind, sources=tuple(sorted(sources)))
            for arch, sources in sorted(self._repaired.items())
            if sources and arch in flags
            for kind, _ in self._kinds[arch].most_common(1)
        )

    def differences(self) -> tuple[Difference, ...]:
        return self._differences.all()

    def measured(self) -> tuple[Effect, ...]:
        return tuple(map(self._effect, self._pairs))

    def _effect(self, pair: _RecordingPair) -> Effect:
        old, new = pair.old, pair.new
        repaired = self._repaired[canonical_arch(new.arch)]
        of_guests = (Difference(what=what, example=example) for what, example in _between_guests(pair))
        return Effect(
            arch=new.arch,
            old=old,
            new=new,
            forecast=_forecast(old.weighed(), repaired),
            sizes=pair.sizes,
            cost_forecast=for_rebuild(old.cost_forecast, repaired)
            if old.cost_forecast and repaired
            else None,
            differences=(*pair.differences.all(), *of_guests),
        )

    def projected(self) -> tuple[ProjectedEffect, ...]:
        measured = {(pair.new.workload, pair.new.arch) for pair in self._pairs}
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
        for old, new in ((pair.old, pair.new) for pair in self._pairs):
            place = f"{new.workload} on {new.arch}" if new.workload else new.arch
            if (old.basis == "inferred") != (new.basis == "inferred"):
                yield f"Only one recording of {place} has stack dumps, so their figures do not compare."
            elif old.emulated != new.emulated:
                yield f"Only one recording of {place} is emulated, so their figures do not compare."
            elif _has_fallen(old.weighed(), new.weighed()):
                yield f"Sound stacks fell for {place}. Recordings do not decide the exit status."


def _paired_recordings(
    old: Result, new: Result, selection: Selection
) -> list[tuple[Recording | None, Recording | None]]:
    """Pairs recordings by workload or file name, or as the only ones of their architecture."""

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


def _between_guests(pair: _RecordingPair) -> Iterator[Clue]:
    """Yields what two counted runs show to differ, besides the packages that were compared."""
    old, new = pair.old, pair.new
    if not (old.instructions and new.instructions):
        return
    if old.kernel_release != new.kernel_release:
        yield "the guest's kernel", f"{old.kernel_release} before, {new.kernel_release} after"
    before = {module.path: module.build_id for module in old.modules if module.path.startswith("/")}
    changed = (each for each in new.modules if before.get(each.path, each.build_id) != each.build_id)
    if uncompared := [module.path for module in changed if module.build_id not in pair.rebuilt]:
        yield "files that are not among the compared packages", listed(uncompared, 3)
    if new.instructions < _NOTABLY_FEWER * old.instructions and _has_fallen(new.weighed(), old.weighed()):
        yield "an unknown change", f"{new.workload} takes fewer instructions, which the flag cannot cause"


def under_walker(saved: Result, walker: str) -> Result:
    """Returns a saved result with the outcomes that its recordings have under another kernel's walker."""

    def replayed(recording: Recording) -> Recording:
        outcomes = next((each.outcomes for each in recording.walkers if each.walker == walker), None)
        if outcomes is None or recording.walker == walker:
            return recording
        note = (
            f"A saved result holds only the counts of outcomes under the walker {walker}. "
            "For culprits, forecasts and flame graphs, audit again with --walker."
        )
        kept = ("path", "arch", "samples", "kernel_release", "modules", "emulated", "workload")
        costs = ("instructions", "instructions_error", "cost_forecast")
        same = {name: getattr(recording, name) for name in kept + costs}
        return Recording(**same, outcomes=outcomes, basis="replayed", walker=walker, notes=(note,))

    return replace(saved, recordings=tuple(map(replayed, saved.recordings)))
