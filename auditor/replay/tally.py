"""What a pass over a recording found, as plain data: the tallies of its parts add up."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from typing import NamedTuple, Self, TypeVar

from unwind_audit.auditor.replay.code import Code, code_at
from unwind_audit.auditor.replay.modules import OpenRecording
from unwind_audit.auditor.replay.search import Miss, ModuleSearch
from unwind_audit.reports.model.recording import RecordedModule
from unwind_audit.unwind.blame.figures import Figures
from unwind_audit.unwind.blame.outcome import Obstacle, Outcome
from unwind_audit.unwind.blame.totals import Mark, RecordingTotals
from unwind_audit.unwind.walks.beyond_dump import dump_leads_on
from unwind_audit.unwind.walks.module import MappedFile, Module, is_generated
from unwind_audit.unwind.walks.sites import Locator, Site

_K = TypeVar("_K")


class Spot(NamedTuple):
    """Where a walk met an obstacle."""

    cause: Obstacle
    code: Code = Code()
    dump_leads_on: bool = False  # Its tables take a walk of the stack dump past it.
    cfi_fault: str = ""


@dataclass
class Tally:
    counted: Figures[Code, Spot]
    weighted: Figures[Code, Spot]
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

    def located(place: tuple[Obstacle, Site | None]) -> Spot:
        cause, site = place
        if site is None:
            return Spot(cause)
        return Spot(
            cause, codes(site), dump_leads_on(site), site.cfi_fault if cause is Obstacle.WRONG_TABLE else ""
        )

    return Tally(
        counted=totals.counted.relabelled(codes, located),
        weighted=totals.weighted.relabelled(codes, located),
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
