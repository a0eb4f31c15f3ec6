"""Adds up the judgements of a recording's samples, in memory that does not grow with their number."""

# Hot: compiled by mypyc.

from typing import Final, TypeVar

from unwind_audit.unwind.blame.frames import FrameNumbers
from unwind_audit.unwind.blame.judgement import SampleJudgement
from unwind_audit.unwind.blame.outcome import MAY_BE_SOUND, Obstacle, Outcome
from unwind_audit.unwind.walks.sites import Site

_K = TypeVar("_K")
_NOBODY: Final[frozenset[str]] = frozenset()


class Count:
    def __init__(self, site: Site | None = None) -> None:
        self.samples = 0
        self.weight = 0  # The sum of their periods.
        self.site = site  # Of code that is counted by its number: any one.
        self.last_sample = 0

    def add(self, period: int) -> None:
        self.samples += 1
        self.weight += period


class OutcomeCounts:
    def __init__(self, frames: FrameNumbers) -> None:
        self.total = Count()
        self.inferred = Count()  # Sound, though the reference does not show all of the stack.
        self.false_frames = Count()
        self.outcomes: dict[Outcome, Count] = {}
        self.blamed: dict[frozenset[str], Count] = {}  # By their blockers' source packages.
        self.certain: dict[frozenset[str], Count] = {}  # Those of them that a rebuild repairs,
        self.doubtful: dict[frozenset[str], Count] = {}  # or may. Unjudged samples wait for nobody.
        self.culprits: dict[int, Count] = {}  # By frame number.
        self.inconclusive: dict[Obstacle, Count] = {}
        self.unsound: dict[Obstacle, Count] = {}  # What would still spoil samples, or may, with all rebuilt.
        self.inexact: dict[Obstacle, Count] = {}
        # By cause, frame number and ELF address: where the kernel's chain met an obstacle, and where the
        # reference ended early; the latter also by whether the sample is sound all the same.
        self.obstacles: dict[tuple[Obstacle, int, int], Count] = {}
        self.cuts: dict[tuple[Obstacle, int, int, bool], Count] = {}
        self._frames = frames

    def add(self, judgement: SampleJudgement, period: int) -> None:
        self.total.add(period)
        outcome = judgement.outcome
        _count(self.outcomes, outcome, period)
        cut, site = judgement.cut, judgement.cut_site
        if cut is not None and site is not None:
            _count(self.cuts, (cut, self._frames.number(site), site.vaddr, judgement.is_sound), period, site)
        if not judgement.is_sound:
            self._add_unsound(judgement, period)
            return
        if judgement.inferred:
            self.inferred.add(period)
        if judgement.has_false_frame:
            self.false_frames.add(period)
        if outcome is Outcome.NEAR and judgement.inexact_because is not None:
            _count(self.inexact, judgement.inexact_because, period)

    def _add_unsound(self, judgement: SampleJudgement, period: int) -> None:
        obstacle, site = judgement.obstacle, judgement.obstacle_site
        cause = judgement.doubt if obstacle is None else obstacle
        if cause is not None:
            _count(self.unsound, cause, period)
        if obstacle is not None:
            number, vaddr = (-1, -1) if site is None else (self._frames.number(site), site.vaddr)
            _count(self.obstacles, (obstacle, number, vaddr), period, site)
            if judgement.outcome is Outcome.INCONCLUSIVE:
                _count(self.inconclusive, obstacle, period)
                if obstacle in MAY_BE_SOUND:
                    _count(self.doubtful, _NOBODY, period)
        if judgement.blockers:
            sources = self._blame(judgement.blockers, period)
            _count(self.blamed, sources, period)
            if obstacle is None:
                _count(self.certain if judgement.doubt is None else self.doubtful, sources, period)

    def _blame(self, blockers: list[Site], period: int) -> frozenset[str]:
        sources: set[str] = set()
        previous = None
        for site in blockers:
            number = self._frames.number(site)
            culprit = self.culprits.get(number)
            if culprit is None:
                culprit = self.culprits[number] = Count(site)
            if culprit.last_sample != self.total.samples:  # Recursion counts once.
                culprit.last_sample = self.total.samples
                culprit.add(period)
            module = site.module
            if module is not previous and module is not None:
                previous = module
                sources.add(module.identity.source)
        return frozenset(sources)


def _count(counts: dict[_K, Count], key: _K, period: int, site: Site | None = None) -> None:
    count = counts.get(key)
    if count is None:
        count = counts[key] = Count(site)
    count.add(period)
