"""Adds up the judgements of a recording's samples, in memory that does not grow with their number."""

# Hot: compiled by mypyc.

from unwind_audit.unwind.blame.judgement import SampleJudgement
from unwind_audit.unwind.blame.outcome import Obstacle, Outcome
from unwind_audit.unwind.blame.plan import Repairs
from unwind_audit.unwind.verdicts.function import Function
from unwind_audit.unwind.walks.module import Module
from unwind_audit.unwind.walks.sites import Site


class BlamedCode:
    """A function, or a module's code outside any known function, that loses frames."""

    def __init__(self, site: Site, source: str) -> None:
        self.site = site
        self.source = source
        self.samples = 0
        self.last_sample = 0  # So that recursion counts once.


class OutcomeCounts:
    def __init__(self) -> None:
        self.samples = 0
        self.outcomes: dict[Outcome, int] = {}
        self.blamed: dict[frozenset[str], int] = {}  # Samples by their blockers' source packages.
        self.culprits: dict[Function | Module, BlamedCode] = {}
        self.inconclusive: dict[Obstacle, int] = {}
        self.unsound: dict[Obstacle, int] = {}  # What would still spoil samples, or may, with all rebuilt.
        self.inexact: dict[Obstacle, int] = {}
        self._certain: dict[frozenset[str], int] = {}
        self._doubtful: dict[frozenset[str], int] = {}

    def add(self, judgement: SampleJudgement) -> None:
        self.samples += 1
        outcome = judgement.outcome
        self.outcomes[outcome] = self.outcomes.get(outcome, 0) + 1
        if outcome is Outcome.EXACT:
            return
        if outcome is Outcome.NEAR:
            _count(self.inexact, judgement.inexact_because)
            return
        if outcome is Outcome.INCONCLUSIVE:
            _count(self.inconclusive, judgement.obstacle)
        _count(self.unsound, judgement.doubt if judgement.obstacle is None else judgement.obstacle)
        if judgement.blockers:
            sources = self._blame(judgement.blockers)
            self.blamed[sources] = self.blamed.get(sources, 0) + 1
            if judgement.obstacle is None:
                repairs = self._certain if judgement.doubt is None else self._doubtful
                repairs[sources] = repairs.get(sources, 0) + 1

    def repairs(self) -> Repairs:
        sound = self.outcomes.get(Outcome.EXACT, 0) + self.outcomes.get(Outcome.NEAR, 0)
        return Repairs(sound, self._certain, self._doubtful)

    def _blame(self, blockers: list[Site]) -> frozenset[str]:
        sources: set[str] = set()
        previous = ""
        for site in blockers:
            module = site.module
            if module is None:
                continue
            key = module if site.function is None else site.function
            culprit = self.culprits.get(key)
            if culprit is None:
                culprit = self.culprits[key] = BlamedCode(site, module.identity.source)
            if culprit.last_sample != self.samples:
                culprit.last_sample = self.samples
                culprit.samples += 1
            if culprit.source is not previous:
                previous = culprit.source
                sources.add(previous)
        return frozenset(sources)


def _count(counts: dict[Obstacle, int], cause: Obstacle | None) -> None:
    if cause is not None:
        counts[cause] = counts.get(cause, 0) + 1
