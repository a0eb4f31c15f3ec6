"""Judges a kernel chain, or the part of it that the reference did not reach, by the verdicts of its frames.

This is inference. Nothing past a break can be seen. Where a frame has no record, its caller is hidden, and
the code has to tell whether more is missing. If it leaves that open, the sample is inconclusive.
Generated code has no verdict: it keeps the chain if the chain goes on to start-up code, and breaks it if not.
"""

# Hot: compiled by mypyc.

from collections.abc import Callable

from unwind_audit.unwind.blame.judgement import SampleJudgement, beyond_flags, is_main, lacks, own_frames
from unwind_audit.unwind.blame.outcome import Obstacle, Outcome
from unwind_audit.unwind.verdicts.function import Verdict
from unwind_audit.unwind.walks.sites import HiddenFrames, Site
from unwind_audit.unwind.walks.walker import Walker

FindHidden = Callable[[Site, Site], HiddenFrames]  # Between an entry of a chain and the next.


class Inference:
    """Judges the frames of `chain`, which may begin at any frame.

    It adds to the faults that `judgement` has.
    """

    def __init__(
        self, judgement: SampleJudgement, chain: list[Site], walker: Walker, find_hidden: FindHidden
    ) -> None:
        self._judgement = judgement
        self._walker = walker
        kept = _without_noise(chain, walker)
        end = _believed_entries(kept, walker)
        self.reaches = end > 0 and (kept[end - 1].is_startup or is_main(kept[end - 1]))
        self.own = kept[: own_frames(kept[:end], self.reaches)]  # The frames that can be believed.
        self.believed = kept[: _past_start_up(kept, end) if self.reaches else end]
        self.own_entries = len(self.own) + len(chain) - len(kept)
        self.last = self.own[len(self.own) - 1] if self.own else chain[0]
        self._hider: Site | None = None  # The first frame that hides a suspect.
        self._hides_outermost = False  # A leaf or a prologue does, as `main` called it.
        self._is_all_believed = end == len(kept)
        self._ends_outermost = self.reaches and _may_be_outermost(kept, len(self.own) - 1)
        # The outermost frame's own record leads only to start-up frames.
        for index in range(len(self.own) - self._ends_outermost):
            if not (index and self.own[index - 1].in_vdso and walker.vdso_makes_callers_frame):
                self._examine(self.own[index])
        if self.reaches and walker.needs_flags:
            has_second = len(kept) > 1 and kept[1] is chain[1]
            for index in range(min(len(self.own), len(kept) - 1)):
                if _hides_caller(kept, index, walker, has_second):
                    self._suspect(find_hidden(kept[index], kept[index + 1]), kept[index])
                    is_last = index + 1 == len(self.own) <= (2 if walker.second_entry_is_guess else 1)
                    self._hides_outermost = is_last and kept[0].is_pc and not self._ends_outermost
        if walker.follows_stale_links and judgement.has_fault and not judgement.lost:
            judgement.may_be_sound = _may_be_whole(kept, find_hidden)

    def settle_whole(self) -> SampleJudgement:
        """Returns the outcome of a chain that reaches start-up code."""
        judgement = self._judgement
        is_called = len(self.own) > self._ends_outermost
        sampled = self.own[0] if is_called and self.own[0].is_pc else None
        if self._hides_outermost and not lacks(self.last):
            judgement.note_obstacle(Obstacle.LEAF, self.own[0])
            judgement.outcome = Outcome.BROKEN
            return judgement
        if judgement.has_fault:
            blamed = [site.module for site in judgement.blockers]
            judgement.suspects = [site for site in judgement.suspects if site.module not in blamed]
            if judgement.suspects:
                judgement.note_doubt(Obstacle.HIDDEN_CALLER)
            judgement.outcome = Outcome.GAPS
            return judgement
        if judgement.suspects:
            return judgement.inconclusive(Obstacle.HIDDEN_CALLER, self._hider)
        for site in self.own:
            if site.is_generated:
                judgement.note_inexact(Obstacle.GENERATED)
            elif site.module is None:
                return judgement.inconclusive(Obstacle.NO_MODULE, site)
            elif site.is_signal_trampoline:
                judgement.note_inexact(Obstacle.SIGNAL)
        if sampled is not None and not sampled.is_linked:
            judgement.note_inexact(Obstacle.LEAF)
            if not self._walker.second_entry_is_guess and not sampled.is_generated:
                judgement.parentless = sampled
        if self._walker.second_entry_is_guess:
            judgement.note_inexact(Obstacle.WALKER)
        judgement.outcome = Outcome.EXACT if judgement.inexact_because is None else Outcome.NEAR
        return judgement

    def explain_end(self, at_limit: bool) -> bool:
        """Notes why a chain that the kernel ended stops short of start-up code. False if nothing shows it."""
        last = self.last
        if self.breaks:
            return True
        if at_limit and self._is_all_believed:
            self._judgement.note_obstacle(Obstacle.DEPTH_LIMIT)
        elif last.is_signal_trampoline:
            self._judgement.note_obstacle(Obstacle.SIGNAL, last)
        elif last.is_generated:
            self._judgement.note_obstacle(Obstacle.GENERATED, last)
        else:
            return False
        return True

    @property
    def breaks(self) -> bool:
        """Returns whether the last frame that can be believed is known to end the walk."""
        return self.last.verdict is Verdict.BREAKS and not self.last.is_signal_trampoline

    def blame_the_end(self) -> None:
        """Blames a chain's end.

        A chain that ends at once was ended by the sampled leaf, or by the caller that the leaf hides.
        """
        walker, leaf = self._walker, self.own[0] if self.own else self.last
        at_once = leaf.is_pc and len(self.own) <= (2 if walker.second_entry_is_guess else 1)
        if at_once and not leaf.is_flagged and beyond_flags(leaf, walker) is None:
            self._judgement.block(leaf)
        else:
            cause = Obstacle.LEAF if at_once and walker.may_stop_in_leaves else Obstacle.UNEXPLAINED
            self._judgement.note_obstacle(cause, self.last)

    def _suspect(self, hidden: HiddenFrames, hider: Site) -> None:
        suspects = hidden.suspects
        if not suspects:
            return
        if hidden.is_certain and len({site.module for site in suspects}) == 1:
            self._blame(suspects[0])
        else:
            self._judgement.suspects += suspects
            self._hider = self._hider or hider

    def _examine(self, site: Site) -> None:
        if lacks(site) and not site.is_signal_trampoline:
            self._blame(site)

    def _blame(self, site: Site) -> None:
        cause = beyond_flags(site, self._walker)
        if cause is None:
            self._judgement.block(site)
        else:
            self._judgement.note_obstacle(cause, site)


def infer(chain: list[Site], walker: Walker, at_limit: bool, find_hidden: FindHidden) -> SampleJudgement:
    """Returns the judgement of a whole chain that has no reference."""
    judgement = SampleJudgement()
    judgement.inferred = True
    inference = Inference(judgement, chain, walker, find_hidden)
    judgement.believed = inference.believed
    if not inference.own:
        return judgement.inconclusive(Obstacle.START_UP if inference.reaches else Obstacle.NO_MODULE)
    judgement.has_false_frame = bool(walker.defect) and _has_false_frame(chain)
    judgement.note_prologue(chain[0], walker, inference.reaches and len(inference.own) == 1)
    if inference.reaches:
        judgement.own_entries = inference.own_entries
        return inference.settle_whole()
    judgement.outcome = Outcome.BROKEN
    judgement.note_doubt(Obstacle.UNSEEN)
    if not inference.explain_end(at_limit) and not judgement.has_fault:
        if inference.last.module is None:
            return judgement.inconclusive(Obstacle.NO_MODULE, inference.last)
        inference.blame_the_end()
    return judgement


def _hides_caller(chain: list[Site], index: int, walker: Walker, has_second: bool) -> bool:
    """Returns whether the entry after this one may not be its caller.

    `has_second` is False where the walker's guess at the second entry was dropped as noise.
    """
    site = chain[index]
    if site.module is None or is_main(site):
        return False
    if walker.second_entry_is_guess and index < 2 and chain[0].is_pc:
        if not has_second:
            return index == 0 or not site.is_linked
        if not chain[0].is_linked:  # The link register has the caller, and takes the place of the next.
            return index == 1
    return site.is_signal_trampoline or not site.is_linked


def _may_be_whole(chain: list[Site], find_hidden: FindHidden) -> bool:
    """Returns whether each stale back chain on the way to start-up code may be the right one by chance."""
    end = 1
    while (
        end < len(chain)
        and chain[end].mapping is not None
        and not (chain[end].is_startup or is_main(chain[end]))
    ):
        end += 1
    if end >= len(chain) or chain[end].mapping is None:
        return False
    return all(find_hidden(chain[at], chain[at + 1]).may_be_callee for at in range(end) if lacks(chain[at]))


def _may_be_outermost(chain: list[Site], index: int) -> bool:
    """Returns whether the frame before the start-up frames can be the outermost even if it has no record.

    Without one, it hides the start-up frame that called it, and only the root can follow. Any other
    start-up frame was found in the record of some function further out.
    """
    if index < 0 or index + 1 >= len(chain) or is_main(chain[index]):
        return index >= 0
    step = chain[index + 1].place.step
    return step is not None and step.is_outermost


def _has_false_frame(chain: list[Site]) -> bool:
    """Returns whether the first s390x walker added a frame.

    A function with a frame finds a stale address in its slot. For a leaf, it may happen to be right.
    """
    return len(chain) > 1 and (chain[0].verdict is Verdict.KEEPS or chain[1].mapping is None)


def _without_noise(chain: list[Site], walker: Walker) -> list[Site]:
    """Drops guessed entries that are data or that point back into the sampled function."""
    if not walker.second_entry_is_guess:
        return chain
    kept = chain[:1]
    for index in range(1, len(chain)):
        site = chain[index]
        guessed = index <= 2 or chain[index - 1].is_signal_trampoline
        if not (guessed and site.mapping is None) and not (index == 1 and _is_within(site, chain[0])):
            kept.append(site)
    return kept


def _is_within(site: Site, sampled: Site) -> bool:
    return sampled.is_pc and site.function is sampled.function and site.mapping is sampled.mapping


def _believed_entries(chain: list[Site], walker: Walker) -> int:
    """Returns how many entries can be believed: up to start-up code, or else up to garbage or a break.

    Outcomes, exported stacks and call paths all rest on this one rule.
    """
    first_break = 0
    for index, site in enumerate(chain):
        if site.mapping is None:
            return first_break or index
        if (site.is_startup and not _starts_a_thread(chain, index)) or is_main(site):
            # A register that was reused may hold a record by chance. A stale back chain often does.
            return first_break if first_break and walker.follows_stale_links else index + 1
        if not first_break and _ends_chain(chain, index, walker):
            first_break = index + 1
    return first_break or len(chain)


def _starts_a_thread(chain: list[Site], index: int) -> bool:
    """Returns whether this start-up code is on the parent's side, where the program has called `clone`."""
    for position, site in enumerate(chain):
        if not site.in_c_library:
            return position > index and site.module is not None and not site.is_startup
    return False


def _past_start_up(chain: list[Site], end: int) -> int:
    """Returns `end`, moved past the start-up frames that follow it."""
    while end < len(chain) and (chain[end].is_startup or chain[end].in_c_library):
        if chain[end - 1].verdict is Verdict.BREAKS:
            break
        end += 1
    return end


def _ends_chain(chain: list[Site], index: int, walker: Walker) -> bool:
    site = chain[index]
    if site.verdict is not Verdict.BREAKS:
        return False
    if index + 1 == len(chain) or chain[index + 1].mapping is None:
        return True
    # A sampled function may not have built its frame yet, and hand-written code may never.
    return index > 0 and beyond_flags(site, walker) is None and not site.is_signal_trampoline
