"""Makes one pass over a recording, and holds what the passes found as plain data that adds up."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache, cached_property, lru_cache, reduce
from operator import add
from typing import Literal, NamedTuple, Self, TypeVar

from unwind_audit.auditor.replay.code import Code, code_at, frame_at
from unwind_audit.auditor.replay.modules import OpenRecording
from unwind_audit.auditor.replay.search import Miss, ModuleSearch
from unwind_audit.reports.model.recording import RecordedModule
from unwind_audit.unwind.blame.counts import FrameKey, frame_key
from unwind_audit.unwind.blame.figures import Figures
from unwind_audit.unwind.blame.flames import MergedStack, StackRow, Stacks
from unwind_audit.unwind.blame.outcome import Obstacle, Outcome
from unwind_audit.unwind.blame.totals import Mark, Observer, RecordingTotals
from unwind_audit.unwind.perf.recording import RecordingInfo
from unwind_audit.unwind.perf.sample import LANES
from unwind_audit.unwind.walks.module import MappedFile, Module, is_generated
from unwind_audit.unwind.walks.reference import dump_leads_on
from unwind_audit.unwind.walks.runtimes import Runtime
from unwind_audit.unwind.walks.sites import Locator, Site

_K = TypeVar("_K")


class ObstacleSite(NamedTuple):
    """Says where a walk met an obstacle."""

    cause: Obstacle
    code: Code = Code()
    dump_leads_on: bool = False  # Its tables take a walk of the stack dump past it.
    cfi_fault: str = ""


@dataclass
class SampleTally:
    counted: Figures[Code, ObstacleSite]
    weighted: Figures[Code, ObstacleSite]
    arches: Counter[str]
    bases: Counter[str]
    walkers: Counter[tuple[str, str]]  # By name and defect.
    by_walker: Counter[tuple[str, Outcome]]
    marks: Counter[Mark]
    generated: Counter[tuple[Runtime, bool]]  # This and the next two are those of `RuntimeWeights`.
    in_cpython: int
    under_cgo: int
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
        """Returns a sum of periods, as a number of samples of the mean period."""
        total = self.weighted.total
        return (2 * weight * self.samples + total) // (2 * total) if total else 0

    def __add__(self, other: Self) -> Self:
        pairs = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        return type(self)(*(a + b if isinstance(a, Figures | Counter | int) else a | b for a, b in pairs))


def tally_of(totals: RecordingTotals, recording: OpenRecording, locator: Locator) -> SampleTally:
    codes, search = cache(code_at), recording.find_module

    def located(place: tuple[Obstacle, Site | None]) -> ObstacleSite:
        cause, site = place
        if site is None:
            return ObstacleSite(cause)
        return ObstacleSite(
            cause, codes(site), dump_leads_on(site), site.cfi_fault if cause is Obstacle.WRONG_TABLE else ""
        )

    counted, weighted = totals.counts.figures()
    return SampleTally(
        counted=counted.relabelled(codes, located),
        weighted=weighted.relabelled(codes, located),
        arches=Counter(totals.arches),
        bases=Counter(totals.bases),
        walkers=Counter({(walker.name, walker.defect): count for walker, count in totals.walkers.items()}),
        by_walker=Counter(totals.by_walker),
        marks=Counter(totals.marks),
        generated=Counter(totals.runtimes.generated),
        in_cpython=totals.runtimes.in_cpython,
        under_cgo=totals.runtimes.under_cgo,
        periods=totals.periods.ends(),
        dump_sizes=totals.dump_sizes.ends(),
        depth_limits=totals.depth_limits.ends(),
        modules={_module(*pair) for pair in locator.modules.items() if not is_generated(pair[0].path)},
        misses=dict(search.misses) if isinstance(search, ModuleSearch) else {},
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
    """Returns the items, the greatest first.

    The order of equal ones does not depend on how the samples were shared out.
    """
    return sorted(amounts.items(), key=lambda item: (-item[1], _text_of(item[0])))


_text_of: Callable[[object], str] = lru_cache(maxsize=1 << 14, typed=True)(str)


def commonest(amounts: Mapping[_K, int]) -> _K | None:
    return ranked(amounts)[0][0] if amounts else None


Basis = Literal["recorded", "replayed", "inferred", "none"]
_BASES: tuple[Basis, ...] = ("recorded", "replayed", "inferred")


@dataclass
class LanePass:
    """Holds what a pass found in some of a recording's lanes. It is plain data, which a worker can send."""

    info: RecordingInfo
    event: str
    choice_notes: list[str]
    is_corpus: bool
    tally: SampleTally
    frames: dict[FrameKey, Code]  # In the order of their numbers.
    lanes: dict[int, list[StackRow]]


def one_pass(
    recording: OpenRecording,
    locator: Locator,
    walker: str | None,
    observe: Observer | None = None,
    lanes: Iterable[int] = range(LANES),
    with_stacks: bool = True,
) -> LanePass:
    totals = RecordingTotals(lanes, with_stacks)
    totals.add_all(recording, locator, walker, observe)
    return LanePass(
        recording.info,
        recording.event,
        recording.notes(),
        is_corpus=not isinstance(recording.find_module, ModuleSearch),
        tally=tally_of(totals, recording, locator),
        frames={frame_key(site): frame_at(site) for site in totals.frames.sites if with_stacks},
        lanes={lane: stacks.rows() for lane, stacks in totals.lanes.items()},
    )


class Measured:
    """Adds up the passes, which between them have every lane."""

    def __init__(self, passes: Sequence[LanePass]) -> None:
        first = passes[0]
        self.info, self.event = first.info, first.event
        self.choice_notes, self.is_corpus = first.choice_notes, first.is_corpus
        self.tally: SampleTally = reduce(add, (each.tally for each in passes))
        frames = {key: code for each in passes for key, code in each.frames.items()}
        self.frames = list(frames.values())  # By the numbers in `stacks`.
        self._passes, self._numbers = passes, {key: number for number, key in enumerate(frames)}

    @cached_property
    def stacks(self) -> list[MergedStack]:
        """Returns the stacks of all lanes, heaviest first."""
        return _merged(self._passes, self._numbers)

    @property
    def arch(self) -> str:
        return commonest(self.tally.arches) or self.info.machine or "unknown"

    @property
    def basis(self) -> Basis:
        bases = self.tally.bases
        return commonest({basis: bases[basis] for basis in _BASES if bases[basis]}) or "none"


def _merged(passes: Sequence[LanePass], numbers: dict[FrameKey, int]) -> list[MergedStack]:
    renumbered = [None, *([numbers[key] for key in each.frames] for each in passes[1:])]
    stacks = Stacks()
    for lane in range(LANES):
        for each, ours in zip(passes, renumbered, strict=True):
            stacks.add_rows(each.lanes.get(lane, []), ours)
    return stacks.heaviest()
