"""Holds the judgement of one sample, and the questions about a frame that every judgement asks."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.blame.outcome import MAY_BE_SOUND, Obstacle, Outcome
from unwind_audit.unwind.verdicts.function import Origin, Verdict
from unwind_audit.unwind.walks.sites import Site
from unwind_audit.unwind.walks.walker import Walker

WHOLE_SAMPLE: Final = 4
# In quarters of a sample: what may fall in a new prologue or epilogue, for each sample that now falls...
_MAKING_THE_FRAME: Final = 8  # on the instruction that makes a frame, which one more will follow;
_OUTSIDE_THE_FRAME: Final = 6  # before or after the frame, where it will stay and others will join it;
_ONCE_PER_CALL: Final = 1  # in the body of a short function, as a processor spreads its stalls unevenly.


class SampleJudgement:
    def __init__(self) -> None:
        self.outcome = Outcome.EXACT
        self.blockers: list[Site] = []  # Code that loses frames and that a rebuild would repair.
        self.obstacle: Obstacle | None = None  # The sample is not sound, and no rebuild would make it so.
        self.obstacle_site: Site | None = None  # The frame where it was met, if it is one frame's doing.
        self.doubt: Obstacle | None = None  # Rebuilding the blockers may not be enough.
        self.inexact_because: Obstacle | None = None  # Why a sound sample is not exact.
        self.cut: Obstacle | None = None  # Why the reference is not the whole stack.
        self.cut_site: Site | None = None  # Its last frame, if so.
        self.inferred = False  # Frames that the reference lacks were judged by their verdicts.
        self.has_false_frame = False  # A defect of the walker put a frame in the chain.
        self.lost = 0  # A bit for each position in the reference that the kernel's chain lacks.
        self.believed: list[Site] = []  # The kernel's frames beyond the reference, while believable.
        self.suspects: list[Site] = []  # Code that may have lost frames where the chain cannot show it.
        self.may_be_sound = False  # In spite of its faults, as where a stale back chain is right by chance.
        self.parentless: Site | None = None  # The sampled function, if the chain lacks its caller.
        self.prologue_risk = 0  # How many quarters of a sample it foretells in new, unsound prologues.
        self.dump_used = -1  # How many bytes of the dump the reference needed, if it is the whole stack.
        self.own_frames = 0  # How much of the reference lies inside start-up code, where that is known.
        self.own_entries = 0  # The same for the kernel's chain.

    @property
    def is_sound(self) -> bool:
        return self.outcome is Outcome.EXACT or self.outcome is Outcome.NEAR

    @property
    def is_open(self) -> bool:
        """Returns whether the sample is not known to be sound, but may well be."""
        return self.may_be_sound or (self.outcome is Outcome.INCONCLUSIVE and self.obstacle in MAY_BE_SOUND)

    @property
    def has_fault(self) -> bool:
        return bool(self.blockers) or self.obstacle is not None

    def inconclusive(self, cause: Obstacle, site: Site | None = None) -> "SampleJudgement":
        self.outcome = Outcome.INCONCLUSIVE
        self.obstacle = cause
        self.obstacle_site = site
        return self

    def note_obstacle(self, cause: Obstacle, site: Site | None = None) -> None:
        if self.obstacle is None:
            self.obstacle = cause
            self.obstacle_site = site

    def note_doubt(self, cause: Obstacle) -> None:
        if self.doubt is None:
            self.doubt = cause

    def note_inexact(self, cause: Obstacle) -> None:
        if self.inexact_because is None:
            self.inexact_because = cause

    def block(self, site: Site) -> None:
        self.blockers.append(site)
        if self.doubt is None and not site.is_compiled:
            self.doubt = Obstacle.ASSEMBLY
        elif self.doubt is None and site.is_flagged:  # It escapes the flag for a reason of its own.
            self.doubt = Obstacle.ESCAPED

    def note_prologue(self, sampled: Site, walker: Walker, is_under_outermost: bool) -> None:
        """Notes whether a rebuild will put a prologue here in which samples are not sound.

        Outside its frame a function hides its caller, which matters only if that is the outermost one.
        But a back chain is stored after the frame is made, and a sample between the two finds none.
        """
        module, vaddr = sampled.module, sampled.vaddr
        if module is None or self.doubt is not None or not self.blockers or self.blockers[0] is not sampled:
            return
        if walker.may_stop_in_prologues and module.makes_frame(vaddr):
            self.prologue_risk = _MAKING_THE_FRAME
        elif is_under_outermost and module.is_frameless(vaddr):
            self.prologue_risk = _OUTSIDE_THE_FRAME
        elif is_under_outermost and module.runs_once_per_call(vaddr):
            self.prologue_risk = _ONCE_PER_CALL


def lacks(site: Site) -> bool:
    """Returns whether this frame loses its caller by a fault of its function, and not as any
    prologue does.
    """
    verdict = site.verdict
    if verdict is not Verdict.SKIPS:
        return verdict is Verdict.BREAKS
    return not site.is_pc or _may_be_compiled(site)


def missing(site: Site) -> Obstacle | None:
    """Returns why we have no binary for this address, if we have none."""
    if site.module is not None:
        return None
    return Obstacle.GENERATED if site.is_generated else Obstacle.NO_MODULE


def beyond_flags(site: Site, walker: Walker) -> Obstacle | None:
    """Returns why no build flag would change this code, if none would."""
    if site.module is None:
        return missing(site)
    if site.in_vdso:
        return Obstacle.VDSO
    return None if walker.needs_flags and _may_be_compiled(site) else Obstacle.ASSEMBLY


def _may_be_compiled(site: Site) -> bool:
    """Returns whether nothing shows that the code is assembly or the toolchain's."""
    origin = site.origin
    return origin is Origin.COMPILED or origin is Origin.UNDETERMINED


def is_main(site: Site) -> bool:
    return site.name == "main"


def own_frames(sites: list[Site], whole: bool) -> int:
    """Returns how many frames are left without the entry stub and the C library's frames outside `main`."""
    count = len(sites)
    while whole and count and (sites[count - 1].is_startup or _leads_to_start(sites, count - 1)):
        count -= 1
    return count


def _leads_to_start(sites: list[Site], index: int) -> bool:
    """Returns whether this frame is the C library's.

    A stripped static program has no name for `__libc_start_main`, but its callee gives it away.
    """
    site = sites[index]
    return site.in_c_library or (index > 1 and not site.name and sites[index - 1].is_startup)


def reaches_start(sites: list[Site]) -> bool:
    """Returns whether a walk that ended early had nevertheless got to `main` or to start-up code."""
    for index in range(len(sites) - 1, -1, -1):
        site = sites[index]
        if site.is_startup:
            return True
        if not site.in_c_library:
            return is_main(site)
    return False
