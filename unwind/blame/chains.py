"""Gives a sample its three chains, and judges the kernel's by the reference as far as that reaches."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.blame.compare import ChainComparison
from unwind_audit.unwind.blame.infer import FindHidden, Inference, infer
from unwind_audit.unwind.blame.judgement import SampleJudgement, missing, own_frames, reaches_start
from unwind_audit.unwind.blame.outcome import Obstacle, Outcome
from unwind_audit.unwind.perf.sample import Sample
from unwind_audit.unwind.verdicts.function import Verdict
from unwind_audit.unwind.walks.address_info import Stop
from unwind_audit.unwind.walks.reference import Beyond, ReferenceWalk, beyond_dump, reference_walk
from unwind_audit.unwind.walks.sites import HiddenFrames, Locator, Site
from unwind_audit.unwind.walks.walker import Replay, Walker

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
    """Returns why the reference ends early, or None if it is the whole stack."""
    if not reference.sites or reference.stop is Stop.OUTERMOST or reaches_start(reference.sites):
        return None
    if reference.stop is Stop.OUTSIDE_CAPTURE:
        return why_unread(sample, reference.missed)
    last = reference.sites[len(reference.sites) - 1]
    return missing(last) or _BY_STOP.get(reference.stop, Obstacle.NO_TABLE)


def why_unread(sample: Sample, offset: int) -> Obstacle:
    """Returns why the dump lacks the memory at this offset from the stack pointer."""
    return _BY_PLACE[beyond_dump(sample, offset)]


def judge_beyond(
    comparison: ChainComparison,
    sites: list[Site],
    walker: Walker,
    cut: Obstacle,
    unread: Obstacle | None,
    at_limit: bool,
    find_hidden: FindHidden,
) -> SampleJudgement:
    """Judges a sample whose reference ends early, by inference beyond that end.

    `sites` are the reference's last frame, and then the entries of the chain that lie further out.

    `unread` says why the kernel's chain may be longer than our replay of it.
    """
    judgement, inference = comparison.judgement, Inference(comparison.judgement, sites, walker, find_hidden)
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
    """Returns whether a replay left the dump because the frame register held no link at all in the frame
    `end`.
    """
    if unread is None or unread in _UP_THE_STACK:
        return False
    if end.is_generated:
        return True
    keeps_no_frame = end.verdict is Verdict.LEAF or end.verdict is Verdict.SKIPS
    return keeps_no_frame and unread is Obstacle.OTHER_STACK and cut is not Obstacle.OTHER_STACK


class SampleStacks:
    """Holds a sample's chains: the kernel's (`recorded`), our `replay` of its walk, and the
    true `reference`.
    """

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
        """Returns the chain that is judged."""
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
            return infer(self.sites(chain), self.walker, self._at_limit(chain), self._hidden_between)
        else:
            recorded = chain if self.basis == "recorded" else None
            judgement = self._against_reference(self.walker, self.replay, recorded)
        if self._cut is not None and self.reference is not None and not self._is_in_clone(self.reference):
            judgement.cut, judgement.cut_site = self._cut, self.reference.sites[len(self.reference.sites) - 1]
        if self._cut is None and self.reference is not None and self.reference.sites:
            judgement.dump_used = max(self.reference.extent, 0)
        return judgement

    def believed_frames(self) -> list[Site]:
        """Returns the reference, continued by the kernel's chain as far as that is believed."""
        return self._reference_sites() + self.judge().believed

    def own_reference(self, judgement: SampleJudgement) -> list[Site]:
        """Returns the reference without its start-up frames."""
        sites = self._reference_sites()
        return sites[: judgement.own_frames] if judgement.own_frames else sites

    def _reference_sites(self) -> list[Site]:
        return [] if self.reference is None or self.basis == "inferred" else self.reference.sites

    def own_kernel_chain(self, judgement: SampleJudgement) -> list[Site]:
        """Returns the kernel's chain without its start-up frames. A run of garbage becomes one frame."""
        chain = self.kernel_chain()
        sites: list[Site] = []
        in_garbage = False
        for index in range(min(judgement.own_entries or len(chain), len(chain))):
            site = self.locator.site(self.sample, chain[index], index == 0)
            if site.mapping is not None or not in_garbage:
                sites.append(site)
            in_garbage = site.mapping is None
        return sites

    def judge_replay(self, walker: Walker) -> SampleJudgement:
        """Returns the judgement had this variant of the walker made the chain."""
        return self._against_reference(walker, walker.replay(self.sample), None)

    def _hidden_between(self, inner: Site, outer: Site) -> HiddenFrames:
        found = outer.hidden.get(inner.function_key)
        if found is not None:
            return found
        from unwind_audit.unwind.walks.hidden_frames import hidden_frames  # Whole dumps need no search.

        return hidden_frames(self.locator, self.sample, inner, outer)

    def _at_limit(self, chain: list[int]) -> bool:
        return len(chain) >= self.sample.max_user_entries

    def _is_in_clone(self, reference: ReferenceWalk) -> bool:
        """Returns whether the sample is in the system call of `clone`.

        libc's `clone` has no CFI at its system call, on purpose: two threads return from it.
        """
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
        comparison = ChainComparison(chain, reference, count, walker, replay.dump)
        judgement = comparison.judgement
        judgement.has_false_frame = bool(walker.defect) and comparison.has_extra
        if judgement.lost >> 1 & 1:
            judgement.parentless = reference.sites[0]
        judgement.note_prologue(reference.sites[0], walker, cut is None and count == 2)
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
            return judge_beyond(
                comparison, sites, walker, cut, unread, self._at_limit(chain), self._hidden_between
            )
        judgement.own_frames = count
        if comparison.reaches:
            judgement.own_entries = comparison.furthest_entry + 1
        return _whole(comparison, reference.sites[comparison.furthest], unread)


def _whole(comparison: ChainComparison, furthest: Site, unread: Obstacle | None) -> SampleJudgement:
    judgement = comparison.settle()
    if judgement.outcome is Outcome.BROKEN:
        comparison.note_outermost_lost_by_design()
        if not judgement.has_fault:
            if unread is not None:
                return SampleJudgement().inconclusive(unread, furthest)
            judgement.note_obstacle(Obstacle.UNEXPLAINED, furthest)
    return judgement
