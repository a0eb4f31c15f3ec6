"""The three chains of a sample, and its outcome."""

# Hot: compiled by mypyc.

from unwind_audit.unwind.blame.compare import Comparison
from unwind_audit.unwind.blame.cut_reference import judge_beyond, why_cut, why_unread
from unwind_audit.unwind.blame.infer import infer
from unwind_audit.unwind.blame.judgement import SampleJudgement
from unwind_audit.unwind.blame.outcome import Obstacle, Outcome
from unwind_audit.unwind.blame.own_frames import own_frames
from unwind_audit.unwind.perf.sample import Sample
from unwind_audit.unwind.walks.reference import ReferenceWalk, reference_walk
from unwind_audit.unwind.walks.sites import Locator, Site
from unwind_audit.unwind.walks.stop import Stop
from unwind_audit.unwind.walks.walker import Replay, Walker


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
        self._cut = None if self.reference is None else why_cut(sample, self.reference)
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
        chain = self.kernel_chain()
        if self.walker is None:
            judgement = SampleJudgement().inconclusive(Obstacle.NO_WALKER)
        elif self.basis == "inferred":
            return infer(self.sites(chain), self.walker, self._at_limit(chain))
        else:
            recorded = chain if self.basis == "recorded" else None
            judgement = self._against_reference(self.walker, self.replay, recorded)
        if self._cut is not None and self.reference is not None and not self._is_in_clone(self.reference):
            judgement.cut, judgement.cut_site = self._cut, self.reference.sites[len(self.reference.sites) - 1]
        return judgement

    def believed_frames(self) -> list[Site]:
        """Returns the reference, continued by the kernel's chain as far as that is believed."""
        known = [] if self.reference is None or self.basis == "inferred" else self.reference.sites
        return known + self.judge().believed

    def judge_replay(self, walker: Walker) -> SampleJudgement:
        """The judgement had this variant of the walker made the chain."""
        return self._against_reference(walker, walker.replay(self.sample), None)

    def _at_limit(self, chain: list[int]) -> bool:
        return len(chain) >= self.sample.max_user_entries

    def _is_in_clone(self, reference: ReferenceWalk) -> bool:
        """libc's `clone` has no CFI at its system call, on purpose: two threads return from it."""
        sites = reference.sites
        return (
            self._cut is Obstacle.NO_TABLE
            and self.sample.in_kernel
            and len(sites) == 1
            and sites[0].in_c_library
        )

    def _against_reference(
        self, walker: Walker, replay: Replay | None, recorded: list[int] | None
    ) -> SampleJudgement:
        reference, cut = self.reference, self._cut
        if replay is None or reference is None or not reference.sites:
            return SampleJudgement().inconclusive(Obstacle.NO_CHAIN)
        if not recorded and replay.stop is Stop.MISSING_REGISTER:
            return SampleJudgement().inconclusive(Obstacle.NO_REGISTER)
        count = own_frames(reference.sites, cut is None)
        if not count:
            return SampleJudgement().inconclusive(Obstacle.START_UP)
        chain = self.locator.cleaned(self.sample, recorded or replay.chain)
        comparison = Comparison(chain, reference, count, walker, replay.dump)
        judgement = comparison.judgement
        judgement.has_false_frame = bool(walker.defect) and comparison.has_extra
        unread: Obstacle | None = None  # Why the kernel's chain may be longer than our replay of it.
        if not recorded and replay.stop is Stop.OUTSIDE_CAPTURE:
            unread = why_unread(self.sample, replay.missed)
        too_deep = count > self.sample.max_user_entries or (self._at_limit(chain) and not comparison.derails)
        if too_deep and not comparison.reaches and (cut is None or comparison.furthest < count - 2):
            judgement.note_obstacle(Obstacle.DEPTH_LIMIT)
        if cut is not None:
            sites = [reference.sites[count - 1]]
            for address in chain[comparison.furthest_entry + 1 :] if comparison.stays_on_track else []:
                sites.append(self.locator.site(self.sample, address, False))
            return judge_beyond(comparison, sites, walker, cut, unread, self._at_limit(chain))
        judgement.own_frames = count
        if comparison.reaches:
            judgement.own_entries = comparison.furthest_entry + 1
        return _whole(comparison, reference.sites[comparison.furthest], unread)


def _whole(comparison: Comparison, furthest: Site, unread: Obstacle | None) -> SampleJudgement:
    judgement = comparison.settle()
    if judgement.outcome is Outcome.BROKEN:
        comparison.note_outermost_lost_by_design()
        if not judgement.has_fault:
            if unread is not None:
                return SampleJudgement().inconclusive(unread, furthest)
            judgement.note_obstacle(Obstacle.UNEXPLAINED, furthest)
    return judgement
