"""Numbers a recording's functions and adds up its judgements, in bounded memory."""

# Hot: compiled by mypyc.

from collections import Counter
from typing import Final

from unwind_audit.unwind.blame.figures import Figures
from unwind_audit.unwind.blame.judgement import SampleJudgement
from unwind_audit.unwind.blame.outcome import Obstacle, Outcome
from unwind_audit.unwind.perf.sample import DEFAULT_DUMP
from unwind_audit.unwind.walks.sites import Site

FrameKey = tuple[object, ...]


class FrameNumbers:
    """One for each locator: the numbers are kept in its sites."""

    def __init__(self) -> None:
        self.sites: list[Site] = []  # One of each number.
        self._numbers: dict[FrameKey, int] = {}
        self._addresses: dict[tuple[int, int], Site] = {}

    def number(self, site: Site) -> int:
        if site.frame_number < 0:
            site.frame_number = self._numbers.setdefault(frame_key(site), len(self.sites))
            if site.frame_number == len(self.sites):
                self.sites.append(site)
        return site.frame_number

    def same_address(self, site: Site | None) -> Site | None:
        """Returns the one site that stands for this address of this function, in every process."""
        return None if site is None else self._addresses.setdefault((self.number(site), site.vaddr), site)


def frame_key(site: Site) -> FrameKey:
    """Equal for the sites of one function, in whichever process they were met."""
    mapping, function = site.mapping, site.function
    if mapping is None:
        return ()
    start = -1 if function is None else function.start
    kind = (site.is_stub, site.is_signal_trampoline, site.module is None, site.runtime)
    return (mapping.path, mapping.build_id, start, site.name, kind)


SiteFigures = Figures[Site, tuple[Obstacle, Site | None]]
_NOBODY: Final[frozenset[str]] = frozenset()


def count(figures: SiteFigures, judgement: SampleJudgement, amount: int, frames: FrameNumbers) -> None:
    """Adds `amount` to each figure that the judgement belongs to."""
    figures.total += amount
    figures.outcomes[judgement.outcome] += amount
    if judgement.dump_used >= 0:
        figures.whole += amount
        if judgement.dump_used <= DEFAULT_DUMP:
            figures.whole_in_default_dump += amount
    if judgement.cut is not None:
        place = (judgement.cut, frames.same_address(judgement.cut_site))
        figures.cuts[place] += amount
        if judgement.is_sound:
            figures.sound_cuts[place] += amount
    if not judgement.is_sound:
        _count_unsound(figures, judgement, amount, frames)
        return
    if judgement.parentless is not None:
        figures.parentless[frames.sites[frames.number(judgement.parentless)]] += amount
    if judgement.inferred:
        figures.inferred += amount
    if judgement.has_false_frame:
        figures.false_frames += amount
    if judgement.outcome is Outcome.NEAR and judgement.inexact_because is not None:
        figures.inexact[judgement.inexact_because] += amount


def _count_unsound(
    figures: SiteFigures, judgement: SampleJudgement, amount: int, frames: FrameNumbers
) -> None:
    obstacle = judgement.obstacle
    cause = judgement.doubt if obstacle is None else obstacle
    if cause is not None:
        figures.unsound[cause] += amount
    if obstacle is not None:
        figures.obstacles[obstacle, frames.same_address(judgement.obstacle_site)] += amount
        if judgement.outcome is Outcome.INCONCLUSIVE:
            figures.inconclusive[obstacle] += amount
    if judgement.is_open:
        figures.doubtful[_NOBODY] += amount
    if judgement.suspects:
        figures.suspected[_count_functions(figures.suspects, judgement.suspects, amount, frames)] += amount
    if not judgement.blockers:
        return
    sources = _count_functions(figures.culprits, judgement.blockers, amount, frames)
    figures.blamed[sources] += amount
    if judgement.is_open:
        return
    if cause is None:
        figures.certain[sources] += amount
        if judgement.is_near_prologue:
            figures.near_prologues[sources] += amount
    elif obstacle is None:
        figures.doubtful[sources] += amount


def _count_functions(
    amounts: Counter[Site], sites: list[Site], amount: int, frames: FrameNumbers
) -> frozenset[str]:
    """Counts each function once, however often it recurs, and returns their source packages."""
    sources: set[str] = set()
    for site in {frames.sites[frames.number(each)] for each in sites}:
        amounts[site] += amount
        if site.module is not None:
            sources.add(site.module.identity.source)
    return frozenset(sources)
