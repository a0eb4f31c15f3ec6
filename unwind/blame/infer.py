"""Judges a kernel chain that has no reference, by the verdicts of the functions that it passes through.

This is inference. A function that the chain skipped cannot be seen, and neither can anything past a break.
"""

# Hot: compiled by mypyc.

from unwind_audit.unwind.blame.judgement import SampleJudgement, beyond_flags, lacks, missing, verdict_of
from unwind_audit.unwind.blame.outcome import Obstacle, Outcome
from unwind_audit.unwind.blame.own_frames import is_main, own_frames
from unwind_audit.unwind.verdicts.function import Verdict
from unwind_audit.unwind.walks.sites import Site
from unwind_audit.unwind.walks.walker import Walker


def infer(chain: list[Site], walker: Walker, cut_by_limit: bool) -> SampleJudgement:
    judgement = SampleJudgement()
    entries = len(chain)
    chain = _without_noise(chain, walker)
    end = _end_of_trust(chain, walker)
    reaches = end > 0 and (chain[end - 1].is_startup or is_main(chain[end - 1]))
    own = own_frames(chain[:end], reaches)
    if not own:
        return judgement.inconclusive(Obstacle.START_UP if reaches else Obstacle.NO_MODULE)
    # The outermost frame's own record leads only to start-up frames.
    blame_lacking(judgement, chain[: own - 1 if reaches else own], walker)
    if not reaches:
        return _cut_short(judgement, chain[:own], walker, cut_by_limit)
    judgement.own_entries = own + entries - len(chain)
    if judgement.blockers or judgement.obstacle is not None:
        judgement.outcome = Outcome.GAPS
        return judgement
    for site in chain[:own]:
        if cause := missing(site):
            return judgement.inconclusive(cause)
        if site.is_signal_trampoline:
            judgement.note_inexact(Obstacle.SIGNAL)
    if own > 1 and verdict_of(chain[0]) is not Verdict.KEEPS:
        judgement.note_inexact(Obstacle.LEAF)
    if walker.second_entry_is_guess:
        judgement.note_inexact(Obstacle.WALKER)
    judgement.outcome = Outcome.EXACT if judgement.inexact_because is None else Outcome.NEAR
    return judgement


def infer_beyond(judgement: SampleJudgement, chain: list[Site], walker: Walker) -> bool:
    """Adds the faults in the part of a chain that the reference did not reach. True if the chain breaks."""
    end = _end_of_trust(chain, walker)
    if end and (chain[end - 1].is_startup or is_main(chain[end - 1])):
        blame_lacking(judgement, chain[: max(own_frames(chain[:end], True) - 1, 0)], walker)
        return False
    blame_lacking(judgement, chain[:end], walker)
    return end > 0 and verdict_of(chain[end - 1]) is Verdict.BREAKS


def blame_lacking(judgement: SampleJudgement, sites: list[Site], walker: Walker) -> None:
    for site in sites:
        if lacks(site) and not site.is_signal_trampoline:
            cause = beyond_flags(site, walker)
            if cause is None:
                judgement.block(site)
            else:
                judgement.note_obstacle(cause)


def _without_noise(chain: list[Site], walker: Walker) -> list[Site]:
    """Drops guessed entries that are data or that point back into the sampled function."""
    if not walker.second_entry_is_guess:
        return chain
    kept = chain[:1]
    for index in range(1, len(chain)):
        site = chain[index]
        guessed = index <= 2 or chain[index - 1].is_signal_trampoline
        if not (guessed and site.mapping is None) and not (index == 1 and site.function is chain[0].function):
            kept.append(site)
    return kept


def _end_of_trust(chain: list[Site], walker: Walker) -> int:
    """How many entries can be believed: up to start-up code, or else up to garbage or the first break."""
    first_break = 0
    for index, site in enumerate(chain):
        if site.mapping is None:
            return first_break or index
        if site.is_startup or is_main(site):
            # A verdict is that of the worst call, so a chain may get through. A stale back chain does too.
            return first_break if first_break and walker.follows_stale_links else index + 1
        if not first_break and _ends_chain(chain, index, walker):
            first_break = index + 1
    return first_break or len(chain)


def _ends_chain(chain: list[Site], index: int, walker: Walker) -> bool:
    site = chain[index]
    if verdict_of(site) is not Verdict.BREAKS:
        return False
    if index + 1 == len(chain) or chain[index + 1].mapping is None:
        return True
    # A sampled function may not have built its frame yet, and hand-written code may never.
    return index > 0 and beyond_flags(site, walker) is None and not site.is_signal_trampoline


def _cut_short(
    judgement: SampleJudgement, chain: list[Site], walker: Walker, cut_by_limit: bool
) -> SampleJudgement:
    last = chain[len(chain) - 1]
    judgement.outcome = Outcome.BROKEN
    judgement.note_doubt(Obstacle.UNSEEN)
    if verdict_of(last) is Verdict.BREAKS and not last.is_signal_trampoline:
        return judgement
    if cut_by_limit:
        judgement.note_obstacle(Obstacle.DEPTH_LIMIT)
    elif last.is_signal_trampoline:
        judgement.note_obstacle(Obstacle.SIGNAL)
    elif cause := missing(last):
        if not judgement.blockers:
            return judgement.inconclusive(cause)
        judgement.note_obstacle(cause)
    elif not judgement.blockers:
        _blame_sampled_leaf(judgement, chain, walker)
    return judgement


def _blame_sampled_leaf(judgement: SampleJudgement, chain: list[Site], walker: Walker) -> None:
    """A chain that ends at once was ended by the sampled leaf, or by the caller that the leaf hides."""
    leaf = chain[0]
    at_once = len(chain) <= (2 if walker.second_entry_is_guess else 1)
    if at_once and not leaf.is_flagged and beyond_flags(leaf, walker) is None:
        judgement.block(leaf)
    else:
        judgement.note_obstacle(
            Obstacle.LEAF if at_once and walker.may_stop_in_leaves else Obstacle.UNEXPLAINED
        )
