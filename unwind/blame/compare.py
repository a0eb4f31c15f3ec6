"""Judges the kernel's chain against the reference walk.

A frame without a record loses its *caller*. The reference knows the frame register in every frame, so
each frame's link is tested in the dump itself, also past the point where the kernel's chain broke. That
is how a sample comes to list all of its blockers and not just the first.

Take main -> parse -> lookup -> hash, sampled in hash, where only lookup was built without the flag:

    the stack, outermost first           frame register   link of that frame
    main     record A: 0, start-up       A
    parse    record B: A, into main      B                B holds A: linked
    lookup   no record, into parse       B                same as its caller's: frameless
    hash     record C: B, into lookup    C                C holds B: linked

The kernel goes from C to B and reports hash, lookup, main. `_find_lost` marks parse as lost, and `_examine`
finds the frame under it, lookup, frameless: lookup is the blocker, and since main was reached the outcome
is `gaps`. Had lookup kept a value X of its own in the frame register, C would hold X, which is no record:
lookup derails the walk, main is never reached, and the outcome is `broken`.
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.blame.judgement import SampleJudgement, beyond_flags, lacks
from unwind_audit.unwind.blame.outcome import Obstacle, Outcome
from unwind_audit.unwind.verdicts.function import Verdict
from unwind_audit.unwind.walks.reference import ReferenceWalk
from unwind_audit.unwind.walks.sites import Site
from unwind_audit.unwind.walks.walker import Dump, Walker

_LINKED: Final = 0  # The frame links to its caller's.
_FRAMELESS: Final = 1  # It leaves the frame register as it found it.
_DERAILS: Final = 2  # It changes the register, and the walker finds no link there.
_UNKNOWN: Final = 3


class ChainComparison:
    """Compares the first `count` reference frames with `chain`, whose addresses carry no signature or Thumb
    bit.
    """

    def __init__(
        self, chain: list[int], reference: ReferenceWalk, count: int, walker: Walker, dump: Dump
    ) -> None:
        self.judgement = SampleJudgement()
        self.derails = False  # A frame sends the walker astray for good.
        self.furthest = 0  # The outermost compared frame that the chain has.
        self.furthest_entry = 0  # Its position in the chain.
        self.has_extra = False  # The chain's second entry is no frame of the reference.
        self._sites = reference.sites
        self._frame_pointers = reference.frame_pointers
        self._count = count
        self._walker = walker
        self._dump = dump
        self.equal = _starts_with(chain, reference.sites, count)
        if self.equal:
            self.furthest = self.furthest_entry = count - 1
            return
        self._find_lost(chain)
        if self.judgement.lost:
            for index in range(count - 1):
                self._examine(index)
        self.judgement.note_inexact(Obstacle.WALKER)

    @property
    def reaches(self) -> bool:
        return self.furthest == self._count - 1

    @property
    def stays_on_track(self) -> bool:
        """Returns whether the entries beyond the furthest frame can be believed."""
        return self.reaches or not self.derails

    def settle(self) -> SampleJudgement:
        """Returns the outcome, given that the compared frames are the whole stack."""
        judgement = self.judgement
        if self.equal:
            judgement.outcome = Outcome.EXACT
        elif not self.reaches:
            judgement.outcome = Outcome.BROKEN
        else:
            judgement.outcome = (
                Outcome.GAPS if judgement.blockers or judgement.obstacle is not None else Outcome.NEAR
            )
        return judgement

    def note_outermost_lost_by_design(self) -> None:
        """Notes the frame that hides the outermost one whatever the flags, if one does."""
        below = self._sites[self._count - 2]
        if below.is_signal_trampoline:
            self.judgement.note_obstacle(Obstacle.SIGNAL, below)
        elif below.is_pc and not lacks(below) and self._link(self._count - 2) == _FRAMELESS:
            self.judgement.note_obstacle(Obstacle.LEAF, below)

    def _find_lost(self, chain: list[int]) -> None:
        self.judgement.lost = (1 << self._count) - 2
        last = 0
        for entry in range(1, len(chain)):
            if last or entry == 1 or chain[entry] != chain[entry - 1]:  # Garbage often repeats to the limit.
                last = self._claim(chain[entry], last)
                if last > self.furthest:
                    self.furthest, self.furthest_entry = last, entry
                if entry == 1:
                    self.has_extra = not last

    def _claim(self, address: int, after: int) -> int:
        """Marks the next frame with this address as seen, and returns its position, or 0 if there is none.

        The search wraps round, because a stale entry may have led it to an outer frame too early.
        """
        frames = self._count - 1
        for step in range(frames):
            index = 1 + after + step
            if index > frames:
                index -= frames
            if self._sites[index].address == address and self._is_lost(index):
                self.judgement.lost -= 1 << index
                return index
        return 0

    def _is_lost(self, index: int) -> bool:
        return self.judgement.lost >> index & 1 != 0

    def _link(self, index: int) -> int:
        own = self._frame_pointers[index]
        callers = self._frame_pointers[index + 1]
        if own < 0 or callers < 0:
            return _UNKNOWN
        if own == callers:
            return _FRAMELESS
        return _LINKED if self._dump.word(own + self._walker.link_offset) == callers else _DERAILS

    def _examine(self, index: int) -> None:
        site = self._sites[index]
        if (
            self.derails
            and site.only_needs_the_flag
            and self._is_lost(index + 1)
            and self._walker.needs_flags
        ):
            self.judgement.blockers.append(site)  # As `_examine_caller` would conclude, but much sooner.
        elif site.is_signal_trampoline:
            self._examine_trampoline(index)
        elif site.is_pc:
            self._examine_interrupted(index, site)
        elif site.verdict is not Verdict.KEEPS:
            self._examine_caller(index, site)

    def _examine_trampoline(self, index: int) -> None:
        self.judgement.note_inexact(Obstacle.SIGNAL)
        if not self._walker.may_stop_at_signals or self.furthest > index:
            return
        if self.derails:
            self.judgement.note_doubt(Obstacle.SIGNAL)
        else:
            self._stop_for_good(Obstacle.SIGNAL, self._sites[index])

    def _examine_interrupted(self, index: int, site: Site) -> None:
        """Examines a frame that can be anywhere in its function: the sampled one, or one that a signal
        stopped.
        """
        link = self._link(index)
        if link == _LINKED:
            return
        verdict = site.verdict
        derails = self.furthest <= index + 1 and (link == _DERAILS or verdict is Verdict.BREAKS)
        cause = beyond_flags(site, self._walker) if derails or lacks(site) else None
        if cause is None and (lacks(site) or (derails and _may_lack_flag(site))):
            self.judgement.block(site)
            self.derails = self.derails or derails
        elif derails and not self.reaches:
            self._stop_for_good(Obstacle.LEAF if cause is None else cause, site)
        else:
            self.judgement.note_inexact(Obstacle.LEAF)
        if self._walker.may_stop_in_leaves and verdict is Verdict.LEAF and _may_lack_flag(site):
            self.judgement.note_doubt(Obstacle.LEAF)

    def _examine_caller(self, index: int, site: Site) -> None:
        loses, is_lacking = self._is_lost(index + 1), lacks(site)
        # Any two of three witnesses will do: the kernel's chain, the function's verdict and the dump.
        if not (loses and is_lacking) and not ((loses or is_lacking) and self._is_unlinked(index)):
            return
        cause = beyond_flags(site, self._walker)
        if cause is None:
            self.judgement.block(site)
        elif loses:
            self.judgement.note_obstacle(cause, site)
        if not self.derails and self.furthest <= index:
            link = self._link(index)
            self.derails = link == _DERAILS or (link == _UNKNOWN and site.verdict is Verdict.BREAKS)

    def _is_unlinked(self, index: int) -> bool:
        return self._link(index) in (_FRAMELESS, _DERAILS)

    def _stop_for_good(self, cause: Obstacle, site: Site) -> None:
        self.judgement.note_obstacle(cause, site)
        self.derails = True


def _may_lack_flag(site: Site) -> bool:
    return site.verdict is not Verdict.KEEPS and not site.is_stub and not site.is_flagged


def _starts_with(chain: list[int], sites: list[Site], count: int) -> bool:
    if len(chain) < count:
        return False
    for index in range(1, count):  # noqa: SIM110 (a generator is slow when compiled)
        if chain[index] != sites[index].address:
            return False
    return True
