"""The judgement of one sample, as it is built up frame by frame."""

# Hot: compiled by mypyc.

from unwind_audit.unwind.blame.outcome import Obstacle, Outcome
from unwind_audit.unwind.verdicts.function import Origin, Verdict
from unwind_audit.unwind.walks.sites import Site
from unwind_audit.unwind.walks.walker import Walker


class SampleJudgement:
    def __init__(self) -> None:
        self.outcome = Outcome.EXACT
        self.blockers: list[Site] = []  # Code that loses frames and that a rebuild would repair.
        self.obstacle: Obstacle | None = None  # The sample is not sound, and no rebuild would make it so.
        self.doubt: Obstacle | None = None  # Rebuilding the blockers may not be enough.
        self.inexact_because: Obstacle | None = None  # Why a sound sample is not exact.
        self.lost: list[int] = []  # Positions in the reference that the kernel's chain lacks.
        self.own_frames = 0  # How much of the reference lies inside start-up code, where that is known.
        self.own_entries = 0  # The same for the kernel's chain.

    def inconclusive(self, cause: Obstacle) -> "SampleJudgement":
        self.outcome = Outcome.INCONCLUSIVE
        self.obstacle = cause
        return self

    def note_obstacle(self, cause: Obstacle) -> None:
        if self.obstacle is None:
            self.obstacle = cause

    def note_doubt(self, cause: Obstacle) -> None:
        if self.doubt is None:
            self.doubt = cause

    def note_inexact(self, cause: Obstacle) -> None:
        if self.inexact_because is None:
            self.inexact_because = cause

    def block(self, site: Site) -> None:
        self.blockers.append(site)
        if site.is_flagged:  # Then this function escapes the flag for a reason of its own.
            self.note_doubt(Obstacle.ASSEMBLY)


def verdict_of(site: Site) -> Verdict:
    function = site.function
    return Verdict.UNKNOWN if function is None else function.verdict


def lacks(site: Site) -> bool:
    function = site.function
    return function is not None and function.lacks


def missing(site: Site) -> Obstacle | None:
    """Why we have no binary for this address, if we have none."""
    if site.module is not None:
        return None
    return Obstacle.GENERATED if site.is_generated else Obstacle.NO_MODULE


def beyond_flags(site: Site, walker: Walker) -> Obstacle | None:
    """Why no build flag would change this code, if none would."""
    if site.module is None:
        return missing(site)
    if site.in_vdso:
        return Obstacle.VDSO
    function = site.function
    if not walker.needs_flags or (function is not None and function.origin is not Origin.COMPILED):
        return Obstacle.ASSEMBLY
    return None
