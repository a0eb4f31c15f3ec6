"""Judges a sample whose reference ends early: the frames that it has are compared, and the rest inferred."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.blame.compare import Comparison
from unwind_audit.unwind.blame.infer import Inference
from unwind_audit.unwind.blame.judgement import SampleJudgement, missing
from unwind_audit.unwind.blame.outcome import Obstacle, Outcome
from unwind_audit.unwind.blame.own_frames import reaches_start
from unwind_audit.unwind.perf.sample import Sample
from unwind_audit.unwind.verdicts.function import Verdict
from unwind_audit.unwind.walks.beyond_dump import Beyond, beyond_dump
from unwind_audit.unwind.walks.reference import ReferenceWalk
from unwind_audit.unwind.walks.sites import Site
from unwind_audit.unwind.walks.stop import Stop
from unwind_audit.unwind.walks.walker import Walker

_BY_STOP: Final = {
    Stop.OTHER_STACK: Obstacle.OTHER_STACK,
    Stop.MISSING_REGISTER: Obstacle.NO_REGISTER,
    Stop.DEPTH_LIMIT: Obstacle.DEPTH_LIMIT,
    Stop.NO_MAPPING: Obstacle.WRONG_TABLE,
    Stop.BAD_TABLE: Obstacle.WRONG_TABLE,
}
_BY_PLACE: Final = {
    Beyond.END: Obstacle.SHORT_DUMP,
    Beyond.RED_ZONE: Obstacle.RED_ZONE,
    Beyond.UNCOPIED: Obstacle.UNCOPIED,
    Beyond.OTHER_STACK: Obstacle.OTHER_STACK,
}
_UP_THE_STACK: Final = (Obstacle.SHORT_DUMP, Obstacle.UNCOPIED)


def why_cut(sample: Sample, reference: ReferenceWalk) -> Obstacle | None:
    """None if the reference is the whole stack."""
    if not reference.sites or reference.stop is Stop.OUTERMOST or reaches_start(reference.sites):
        return None
    if reference.stop is Stop.OUTSIDE_CAPTURE:
        return why_unread(sample, reference.missed)
    last = reference.sites[len(reference.sites) - 1]
    return missing(last) or _BY_STOP.get(reference.stop, Obstacle.NO_TABLE)


def why_unread(sample: Sample, offset: int) -> Obstacle:
    """Why the dump lacks the memory at this offset from the stack pointer."""
    return _BY_PLACE[beyond_dump(sample, offset)]


def judge_beyond(
    comparison: Comparison,
    sites: list[Site],
    walker: Walker,
    cut: Obstacle,
    unread: Obstacle | None,
    at_limit: bool,
) -> SampleJudgement:
    """`sites` are the reference's last frame, and then the entries of the chain that lie further out.

    `unread` says why the kernel's chain may be longer than our replay of it.
    """
    judgement, inference = comparison.judgement, Inference(comparison.judgement, sites, walker)
    judgement.believed = inference.believed[1:]
    if inference.reaches:
        judgement.inferred = True
        judgement.own_entries = comparison.furthest_entry + inference.own_entries
        return inference.settle_whole()
    end = inference.last
    is_wild = _is_wild(unread, cut, end)
    broken = comparison.derails or is_wild
    if comparison.stays_on_track and inference.own:
        is_open = unread is not None and not is_wild
        broken = (inference.breaks if is_open else inference.explain_end(at_limit)) or broken
    doubt = cut
    if unread is not None and not broken and cut is not Obstacle.OTHER_STACK:
        doubt = unread if unread in _UP_THE_STACK or sites[0].is_generated else cut
    if missing(end) is Obstacle.NO_MODULE:
        doubt = Obstacle.NO_MODULE
    elif is_wild and not judgement.has_fault:
        inference.blame_the_end()
    if not judgement.has_fault:
        return judgement.inconclusive(Obstacle.UNEXPLAINED if doubt is Obstacle.GENERATED else doubt, end)
    judgement.note_doubt(doubt)
    ends_within = unread is None and not comparison.reaches and len(sites) == 1
    judgement.outcome = Outcome.BROKEN if broken or ends_within else Outcome.GAPS
    return judgement


def _is_wild(unread: Obstacle | None, cut: Obstacle, end: Site) -> bool:
    """Whether a replay left the dump because the frame register held no link at all in the frame `end`."""
    if unread is None or unread in _UP_THE_STACK:
        return False
    if end.is_generated:
        return True
    keeps_no_frame = end.verdict is Verdict.LEAF or end.verdict is Verdict.SKIPS
    return keeps_no_frame and unread is Obstacle.OTHER_STACK and cut is not Obstacle.OTHER_STACK
