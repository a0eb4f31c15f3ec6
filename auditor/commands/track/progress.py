"""Works out what a rebuild has gained so far, and which rebuild would gain most.

A side tag holds too little to say what programs load or where workloads run. So both come from the latest
result that holds the whole distribution, with the packages that were repaired since taken into account.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from unwind_audit.auditor.commands.track.builds import SourceKey
from unwind_audit.auditor.inputs.refs import Selection
from unwind_audit.reports.content.projections import own_recordings
from unwind_audit.reports.model.projection import Projection
from unwind_audit.reports.model.recording import Flames
from unwind_audit.reports.model.result import Result
from unwind_audit.reports.model.track import ProjectedWorkload, TrackedSource
from unwind_audit.rules.config.arches import canonical_arch
from unwind_audit.sampling import with_sampling_error


class Usage:
    """Holds which source packages the programs and the workloads of a whole distribution depend on."""

    def __init__(self, result: Result, selection: Selection) -> None:
        owners: dict[tuple[str, str], set[SourceKey]] = {}
        self._loaded_by = Counter[SourceKey]()
        for library in result.reach.libraries:
            if library.source:
                key = (library.source, canonical_arch(library.arch))
                owners.setdefault((library.soname, library.arch), set()).add(key)
                self._loaded_by[key] = max(self._loaded_by[key], library.programs)
        self.programs = result.reach.programs_checked
        self._done = self.programs - len(result.reach.programs)
        self._needing = Counter(
            frozenset(key for soname in program.lacking for key in owners.get((soname, program.arch), ()))
            for program in result.reach.programs
            if not program.absent
        )
        self._projections = [
            replace(each, flames=Flames()) for each in result.projections if selection.wants_arch(each.arch)
        ]
        self._gains = Counter[SourceKey]()
        studies = [(each.arch, each.samples, each.blame) for each in self._projections]
        studies += [(each.arch, each.samples, each.blame) for each in own_recordings(result)]
        counts = Counter(arch for arch, _, _ in studies)
        for arch, samples, blame in studies:
            for each in blame if samples else ():
                self._gains[each.name, canonical_arch(arch)] += (
                    10_000 * each.samples // (samples * counts[arch])
                )

    def programs_done(self, faulty: Collection[SourceKey]) -> int:
        """Returns how many programs load no library of `faulty`, and none that was not audited."""
        return self._done + sum(
            count for keys, count in self._needing.items() if not any(key in faulty for key in keys)
        )

    def workloads(self, done: Collection[SourceKey]) -> Iterator[ProjectedWorkload]:
        for projection in self._projections:
            arch = canonical_arch(projection.arch)
            low, high = _sound(
                projection, {each.name for each in projection.blame if (each.name, arch) in done}
            )
            yield ProjectedWorkload(
                name=projection.name, arch=arch, samples=projection.samples, sound_low=low, sound_high=high
            )

    def weighed(self, source: TrackedSource) -> TrackedSource:
        """Returns `source` with its gain and the number of programs that load it."""
        key = (source.name, source.arch)
        if source.state == "done":
            return source
        return replace(source, gain=self._gains[key] / 100, programs=self._loaded_by[key])


def _sound(projection: Projection, repaired: set[str]) -> tuple[int, int]:
    """Returns the range of sound samples once `repaired` keep the chain. It is wide off the plan."""
    low, high = projection.sound_low, projection.sound_high
    if not repaired:
        return low, high
    low = max([low, *(step.sound_low for step in projection.plan if repaired.issuperset(step.rebuild))])
    gained = sum(each.samples for each in projection.blame if each.name in repaired)
    lost = max((each.samples for each in projection.blame if each.name not in repaired), default=0)
    _, unblamed = with_sampling_error(low, max(low, projection.samples - lost), projection.samples)
    steps = (step.sound_high for step in projection.plan if repaired.issubset(step.rebuild))
    return low, max(low, min(high + gained, unblamed, *steps))


def build_order(sources: Sequence[TrackedSource]) -> tuple[str, ...]:
    """Returns what to rebuild: static libraries, then what they blocked, then the rest by gain and reach.

    A package that needs a person is listed only if another waits for it, since a mere rebuild will not help.
    """
    blocking = Counter(name for each in sources if each.state == "blocked" for name in each.waits_for)
    due = [
        each
        for each in sources
        if each.state in ("waiting", "blocked") or (each.state == "needs-work" and each.name in blocking)
    ]

    def rank(each: TrackedSource) -> tuple[int, int, float, int, str]:
        group = 0 if each.ships_static_library else 1 if each.state == "blocked" else 2
        return group, -blocking[each.name], -each.gain, -each.programs, each.name

    ranked = dict.fromkeys(each.name for each in sorted(due, key=rank))
    waits_for = {
        each.name: [name for name in each.waits_for if name in ranked] for each in due if each.waits_for
    }
    order: dict[str, None] = {}
    for name in ranked:
        order |= dict.fromkeys([*waits_for.get(name, ()), name])
    return tuple(order)
