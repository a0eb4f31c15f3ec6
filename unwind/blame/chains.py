"""The three chains of a sample, and its outcome."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.blame.compare import Comparison
from unwind_audit.unwind.blame.infer import infer, infer_beyond
from unwind_audit.unwind.blame.judgement import SampleJudgement, missing
from unwind_audit.unwind.blame.outcome import Obstacle, Outcome
from unwind_audit.unwind.blame.own_frames import own_frames, reaches_start
from unwind_audit.unwind.perf.sample import Sample
from unwind_audit.unwind.walks.reference import ReferenceWalk, reference_walk
from unwind_audit.unwind.walks.sites import Locator, Site
from unwind_audit.unwind.walks.stop import Stop
from unwind_audit.unwind.walks.walker import Replay, Walker

_WHY_THE_REFERENCE_ENDED: Final = {
    Stop.OUTSIDE_CAPTURE: Obstacle.SHORT_DUMP,
    Stop.MISSING_REGISTER: Obstacle.NO_REGISTER,
    Stop.DEPTH_LIMIT: Obstacle.DEPTH_LIMIT,
}


class SampleStacks:
    """`recorded` is what the kernel wrote, `replay` our copy of its walk, `reference` the true stack."""

    def __init__(
        self, sample: Sample, locator: Locator, walker: Walker | None, prefer_replay: bool = False
    ) -> None:
        self.sample = sample
        self.locator = locator
        self.walker = walker
        self.recorded = sample.user_chain
        self.replay: Replay | None = None
        self.reference: ReferenceWalk | None = None
        # A plain `perf record -g` on aarch64 records the link register, and nothing else to walk from.
        if sample.arch is not None and len(sample.registers) > 8:
            self.replay = None if walker is None else walker.replay(sample)
            self.reference = reference_walk(sample, locator)
        self.basis = "none"  # Which chain is judged, and how.
        if walker is not None and self.recorded and (self.replay is None or not sample.dump_size):
            self.basis = "inferred"
        elif self.replay is not None:
            self.basis = "recorded" if self.recorded and not prefer_replay else "replayed"

    def kernel_chain(self) -> list[int]:
        """The chain that is judged."""
        if self.basis == "replayed" and self.replay is not None:
            return self.replay.chain
        return self.recorded or []

    def sites(self, chain: list[int]) -> list[Site]:
        return [self.locator.site(self.sample, address, index == 0) for index, address in enumerate(chain)]

    def judge(self) -> SampleJudgement:
        if self.sample.arch is None:
            return SampleJudgement().inconclusive(Obstacle.UNKNOWN_ARCHITECTURE)
        if self.walker is None:
            return SampleJudgement().inconclusive(Obstacle.NO_WALKER)
        chain = self.kernel_chain()
        if self.basis == "inferred":
            return infer(self.sites(chain), self.walker, self._at_limit(chain))
        return self._against_reference(self.walker, self.replay, chain if self.basis == "recorded" else None)

    def judge_replay(self, walker: Walker) -> SampleJudgement:
        """The judgement had this variant of the walker made the chain."""
        return self._against_reference(walker, walker.replay(self.sample), None)

    def _at_limit(self, chain: list[int]) -> bool:
        return len(chain) >= self.sample.max_user_entries

    def _against_reference(
        self, walker: Walker, replay: Replay | None, recorded: list[int] | None
    ) -> SampleJudgement:
        reference = self.reference
        if replay is None or reference is None or not reference.sites:
            return SampleJudgement().inconclusive(Obstacle.NO_CHAIN)
        if not recorded and replay.stop is Stop.MISSING_REGISTER:
            return SampleJudgement().inconclusive(Obstacle.NO_REGISTER)
        whole = reference.stop is Stop.OUTERMOST or reaches_start(reference.sites)
        count = own_frames(reference.sites, whole)
        if not count:
            return SampleJudgement().inconclusive(Obstacle.START_UP)
        chain = [self.locator.clean(self.sample, address) for address in recorded or replay.chain]
        comparison = Comparison(chain, reference, count, walker, replay.dump)
        left_dump = not recorded and replay.stop is Stop.OUTSIDE_CAPTURE
        too_deep = count > self.sample.max_user_entries or (self._at_limit(chain) and not comparison.derails)
        if too_deep and not comparison.reaches:
            comparison.judgement.note_obstacle(Obstacle.DEPTH_LIMIT)
        if whole:
            comparison.judgement.own_frames = count
            if comparison.reaches:
                comparison.judgement.own_entries = _position(chain, reference.sites[count - 1].address) + 1
            return _whole(comparison, left_dump)
        return self._partial(comparison, reference, chain, walker, left_dump)

    def _partial(
        self,
        comparison: Comparison,
        reference: ReferenceWalk,
        chain: list[int],
        walker: Walker,
        left_dump: bool,
    ) -> SampleJudgement:
        """The reference ended early. A fault can still be proved, but soundness cannot."""
        judgement = comparison.judgement
        last = reference.sites[len(reference.sites) - 1]
        cause = missing(last) or _WHY_THE_REFERENCE_ENDED.get(reference.stop, Obstacle.NO_TABLE)
        beyond = chain[_position(chain, last.address) + 1 :] if comparison.reaches else []
        sites = [self.locator.site(self.sample, address, False) for address in beyond]
        breaks = infer_beyond(judgement, sites if last.is_pc else [last, *sites], walker)
        if not judgement.blockers and judgement.obstacle is None:
            return SampleJudgement().inconclusive(cause)
        if last.module is None:  # Nothing is known of its flags, so no rebuild is known to help.
            judgement.note_obstacle(cause)
        judgement.note_doubt(cause)
        ended = not left_dump and not comparison.reaches and len(chain) <= comparison.furthest + 1
        judgement.outcome = Outcome.BROKEN if breaks or ended or comparison.derails else Outcome.GAPS
        return judgement


def _whole(comparison: Comparison, left_dump: bool) -> SampleJudgement:
    judgement = comparison.settle()
    if judgement.outcome is Outcome.BROKEN:
        by_design = comparison.outermost_lost_by_design()
        if by_design is not None:
            judgement.note_obstacle(by_design)
        elif not judgement.blockers and judgement.obstacle is None:
            if left_dump:
                return SampleJudgement().inconclusive(Obstacle.SHORT_DUMP)
            judgement.note_obstacle(Obstacle.UNEXPLAINED)
    return judgement


def _position(chain: list[int], address: int) -> int:
    return chain.index(address) if address in chain else 0
