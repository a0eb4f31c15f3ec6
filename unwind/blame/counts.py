"""Adds the judgements of samples to a recording's figures, in memory that does not grow with them."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.blame.figures import Figures
from unwind_audit.unwind.blame.frames import FrameNumbers
from unwind_audit.unwind.blame.judgement import SampleJudgement
from unwind_audit.unwind.blame.outcome import MAY_BE_SOUND, Obstacle, Outcome
from unwind_audit.unwind.walks.sites import Site

SiteFigures = Figures[Site, tuple[Obstacle, Site | None]]
_NOBODY: Final[frozenset[str]] = frozenset()


def count(figures: SiteFigures, judgement: SampleJudgement, amount: int, frames: FrameNumbers) -> None:
    """Adds `amount` to each figure that the judgement belongs to."""
    figures.total += amount
    figures.outcomes[judgement.outcome] += amount
    if judgement.cut is not None:
        place = (judgement.cut, frames.same_address(judgement.cut_site))
        figures.cuts[place] += amount
        if judgement.is_sound:
            figures.sound_cuts[place] += amount
    if not judgement.is_sound:
        _count_unsound(figures, judgement, amount, frames)
        return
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
            if obstacle in MAY_BE_SOUND:
                figures.doubtful[_NOBODY] += amount
    if not judgement.blockers:
        return
    names: set[str] = set()
    for site in {frames.sites[frames.number(blocker)] for blocker in judgement.blockers}:
        figures.culprits[site] += amount  # Recursion counts once.
        if site.module is not None:
            names.add(site.module.identity.source)
    sources = frozenset(names)
    figures.blamed[sources] += amount
    if obstacle is None:
        (figures.certain if judgement.doubt is None else figures.doubtful)[sources] += amount
