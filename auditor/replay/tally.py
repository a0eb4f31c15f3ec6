"""What a pass over a recording found, as plain data: the tallies of its parts add up."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from typing import NamedTuple, Self, TypeVar

from unwind_audit.auditor.replay.code import Code, code_at
from unwind_audit.auditor.replay.modules import OpenRecording
from unwind_audit.auditor.replay.search import Miss, ModuleSearch
from unwind_audit.reports.model.recording import RecordedModule
from unwind_audit.unwind.blame.counts import Count, OutcomeCounts
from unwind_audit.unwind.blame.outcome import Obstacle, Outcome
from unwind_audit.unwind.blame.totals import Mark, RecordingTotals
from unwind_audit.unwind.walks.beyond_dump import dump_leads_on
from unwind_audit.unwind.walks.module import MappedFile, Module, is_generated
from unwind_audit.unwind.walks.sites import Locator, Site

_K = TypeVar("_K")
_NEW = TypeVar("_NEW")


class Spot(NamedTuple):
    """Where a walk met an obstacle."""

    cause: Obstacle
    code: Code = Code()
    dump_leads_on: bool = False  # Its tables take a walk of the stack dump past it.
    cfi_fault: str = ""


@dataclass
class Figures:
    """The fields are those of `OutcomeCounts`. Either all count samples, or all count their periods."""

    total: int = 0
    inferred: int = 0
    false_frames: int = 0
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    blamed: Counter[frozenset[str]] = field(default_factory=Counter)
    certain: Counter[frozenset[str]] = field(default_factory=Counter)
    doubtful: Counter[frozenset[str]] = field(default_factory=Counter)
    culprits: Counter[Code] = field(default_factory=Counter)
    inconclusive: Counter[Obstacle] = field(default_factory=Counter)
    unsound: Counter[Obstacle] = field(default_factory=Counter)
    inexact: Counter[Obstacle] = field(default_factory=Counter)
    obstacles: Counter[Spot] = field(default_factory=Counter)
    cuts: Counter[Spot] = field(default_factory=Counter)
    sound_cuts: Counter[Spot] = field(default_factory=Counter)  # Those of `cuts` whose samples are sound.

    @property
    def sound(self) -> int:
        return self.outcomes[Outcome.EXACT] + self.outcomes[Outcome.NEAR]

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


@dataclass
class Tally:
    counted: Figures
    weighted: Figures
    arches: Counter[str]
    bases: Counter[str]
    walkers: Counter[tuple[str, str]]  # By name and defect.
    by_walker: Counter[tuple[str, Outcome]]
    marks: Counter[Mark]
    periods: set[int]  # The least and the greatest.
    dump_sizes: set[int]  # Likewise.
    depth_limits: set[int]
    modules: set[RecordedModule]
    misses: dict[MappedFile, Miss]

    @property
    def samples(self) -> int:
        return self.counted.total

    @property
    def periods_differ(self) -> bool:
        return len(self.periods) > 1

    def scaled(self, weight: int) -> int:
        """A sum of periods, as a number of samples of the mean period."""
        total = self.weighted.total
        return (2 * weight * self.samples + total) // (2 * total) if total else 0

    def __add__(self, other: Self) -> Self:
        pairs = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        return type(self)(*(a + b if isinstance(a, Figures | Counter) else a | b for a, b in pairs))


def tally_of(totals: RecordingTotals, recording: OpenRecording, locator: Locator) -> Tally:
    codes, search = cache(code_at), recording.find_module
    return Tally(
        counted=_figures(totals.counts, lambda count: count.samples, codes),
        weighted=_figures(totals.counts, lambda count: count.weight, codes),
        arches=Counter(totals.arches),
        bases=Counter(totals.bases),
        walkers=Counter({(walker.name, walker.defect): count for walker, count in totals.walkers.items()}),
        by_walker=Counter(totals.by_walker),
        marks=Counter(totals.marks),
        periods=totals.periods.ends(),
        dump_sizes=totals.dump_sizes.ends(),
        depth_limits=totals.depth_limits.ends(),
        modules={_module(*pair) for pair in locator.modules.items() if not is_generated(pair[0].path)},
        misses=dict(search.misses) if isinstance(search, ModuleSearch) else {},
    )


def _figures(counts: OutcomeCounts, amount: Callable[[Count], int], codes: Callable[[Site], Code]) -> Figures:
    def plain(counted: Mapping[_K, Count]) -> Counter[_K]:
        return Counter({key: amount(count) for key, count in counted.items()})

    def by(name: Callable[[_K, Site | None], _NEW], counted: Mapping[_K, Count]) -> Counter[_NEW]:
        renamed: Counter[_NEW] = Counter()
        for key, count in counted.items():
            renamed[name(key, count.site)] += amount(count)
        return renamed

    def spot(key: tuple[Obstacle, int, int] | tuple[Obstacle, int, int, bool], site: Site | None) -> Spot:
        if site is None:
            return Spot(key[0])
        fault = site.cfi_fault if key[0] is Obstacle.WRONG_TABLE else ""
        return Spot(key[0], codes(site), dump_leads_on(site), fault)

    return Figures(
        total=amount(counts.total),
        inferred=amount(counts.inferred),
        false_frames=amount(counts.false_frames),
        outcomes=plain(counts.outcomes),
        blamed=plain(counts.blamed),
        certain=plain(counts.certain),
        doubtful=plain(counts.doubtful),
        culprits=by(lambda _, site: codes(site) if site else Code(), counts.culprits),
        inconclusive=plain(counts.inconclusive),
        unsound=plain(counts.unsound),
        inexact=plain(counts.inexact),
        obstacles=by(spot, counts.obstacles),
        cuts=by(spot, counts.cuts),
        sound_cuts=by(spot, {key: count for key, count in counts.cuts.items() if key[3]}),
    )


def _module(file: MappedFile, module: Module | None) -> RecordedModule:
    if module is None:
        return RecordedModule(path=file.path, build_id=file.build_id, matched_by="nothing")
    identity = module.identity
    return RecordedModule(
        path=file.path,
        build_id=identity.build_id,
        matched_by="path" if identity.matched_by == "path" else "build-id",
        package=identity.package,
    )


def ranked(amounts: Mapping[_K, int]) -> list[tuple[_K, int]]:
    """The greatest first. The order of equal ones does not depend on how the samples were shared out."""
    return sorted(amounts.items(), key=lambda item: (-item[1], str(item[0])))


def commonest(amounts: Mapping[_K, int]) -> _K | None:
    return ranked(amounts)[0][0] if amounts else None
