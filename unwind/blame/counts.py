"""Adds up the judgements of a recording's samples, in memory that does not grow with their number."""

# Hot: compiled by mypyc.

from unwind_audit.unwind.blame.judgement import Judged
from unwind_audit.unwind.blame.outcome import Cause, Outcome
from unwind_audit.unwind.blame.plan import Repairs
from unwind_audit.unwind.verdicts.function import Function
from unwind_audit.unwind.walks.module import Module
from unwind_audit.unwind.walks.sites import Site


class Culprit:
    """A function, or a module's code outside any known function, that loses frames."""

    def __init__(self, site: Site, source: str) -> None:
        self.site = site
        self.source = source
        self.samples = 0
        self.last_sample = 0  # So that recursion counts once.


class Ledger:
    def __init__(self) -> None:
        self.samples = 0
        self.outcomes: dict[Outcome, int] = {}
        self.blamed: dict[frozenset[str], int] = {}  # Samples by their blockers' source packages.
        self.culprits: dict[Function | Module, Culprit] = {}
        self.inconclusive: dict[Cause, int] = {}
        self.unsound: dict[Cause, int] = {}  # What would still spoil samples, or may, with all rebuilt.
        self.inexact: dict[Cause, int] = {}
        self._certain: dict[frozenset[str], int] = {}
        self._doubtful: dict[frozenset[str], int] = {}

    def add(self, judged: Judged) -> None:
        self.samples += 1
        outcome = judged.outcome
        self.outcomes[outcome] = self.outcomes.get(outcome, 0) + 1
        if outcome is Outcome.EXACT:
            return
        if outcome is Outcome.NEAR:
            _count(self.inexact, judged.blemish)
            return
        if outcome is Outcome.INCONCLUSIVE:
            _count(self.inconclusive, judged.obstacle)
        _count(self.unsound, judged.doubt if judged.obstacle is None else judged.obstacle)
        if judged.blockers:
            sources = self._blame(judged.blockers)
            self.blamed[sources] = self.blamed.get(sources, 0) + 1
            if judged.obstacle is None:
                repairs = self._certain if judged.doubt is None else self._doubtful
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
                culprit = self.culprits[key] = Culprit(site, module.identity.source)
            if culprit.last_sample != self.samples:
                culprit.last_sample = self.samples
                culprit.samples += 1
            if culprit.source is not previous:
                previous = culprit.source
                sources.add(previous)
        return frozenset(sources)


def _count(counts: dict[Cause, int], cause: Cause | None) -> None:
    if cause is not None:
        counts[cause] = counts.get(cause, 0) + 1
