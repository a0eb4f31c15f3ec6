"""One pass over a recording: walks and judges every sample, and keeps only totals."""

# Hot: compiled by mypyc.

from collections.abc import Iterator

from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.blame.chains import SampleStacks
from unwind_audit.unwind.blame.counts import OutcomeCounts
from unwind_audit.unwind.blame.flames import Stacks
from unwind_audit.unwind.blame.judgement import SampleJudgement
from unwind_audit.unwind.perf.recording import SampleSource
from unwind_audit.unwind.walks.kernel import walker_for, walkers_of
from unwind_audit.unwind.walks.reference import sframe_walk
from unwind_audit.unwind.walks.sites import Locator
from unwind_audit.unwind.walks.stop import Stop
from unwind_audit.unwind.walks.walker import Walker


def walk_samples(recording: SampleSource, locator: Locator, variant: str | None) -> Iterator[SampleStacks]:
    """`variant` overrides the walker that the recording's kernel release suggests."""
    arch: Architecture | None = None
    walker: Walker | None = None
    for sample in recording.samples():
        if sample.arch is not arch:
            arch = sample.arch
            walker = None if arch is None else walker_for(arch, recording.info.kernel_release, variant)
        chosen = walker
        if chosen is None and arch is not None and sample.user_chain and len(sample.user_chain) > 1:
            chosen = walker_for(arch)  # An old release that walks all the same: its vendor backported that.
        yield SampleStacks(
            sample, locator, chosen, prefer_replay=chosen is not None and chosen.name == variant
        )


class RecordingTotals:
    def __init__(self) -> None:
        self.counts = OutcomeCounts()
        self.stacks = Stacks()
        self.by_walker: dict[str, OutcomeCounts] = {}  # Replays, where the architecture has several variants.
        self.arches: dict[str, int] = {}
        self.bases: dict[str, int] = {}
        self.walkers: dict[Walker, int] = {}
        self.equal = 0  # The replay against the recorded chain.
        self.prefix = 0
        self.different = 0
        self.sframe_whole = 0
        self.sframe_compared = 0
        self.saw_sframe = False
        self._variants: dict[str, list[Walker]] = {}

    def add(self, chains: SampleStacks) -> SampleJudgement:
        judgement = chains.judge()
        self.counts.add(judgement)
        self.stacks.add(chains, judgement)
        self.bases[chains.basis] = self.bases.get(chains.basis, 0) + 1
        if chains.walker is not None:
            self.walkers[chains.walker] = self.walkers.get(chains.walker, 0) + 1
        arch = chains.sample.arch
        if arch is not None:
            self.arches[arch.name] = self.arches.get(arch.name, 0) + 1
            self._replay_variants(chains, arch)
        self._check_agreement(chains)
        self._forecast_sframe(chains, judgement)
        return judgement

    def _replay_variants(self, chains: SampleStacks, arch: Architecture) -> None:
        variants = self._variants.get(arch.name)
        if variants is None:
            variants = self._variants[arch.name] = walkers_of(arch)
        if len(variants) > 1:
            for walker in variants:
                if walker.name not in self.by_walker:
                    self.by_walker[walker.name] = OutcomeCounts()
                self.by_walker[walker.name].add(chains.judge_replay(walker))

    def _check_agreement(self, chains: SampleStacks) -> None:
        replay = chains.replay
        recorded = chains.recorded
        if replay is None or not recorded or not chains.sample.stack:
            return
        cut = replay.stop is Stop.OUTSIDE_CAPTURE or replay.stop is Stop.MISSING_REGISTER
        if replay.chain == recorded:
            self.equal += 1
        elif cut and replay.chain == recorded[: len(replay.chain)]:
            self.prefix += 1
        else:
            self.different += 1

    def _forecast_sframe(self, chains: SampleStacks, judgement: SampleJudgement) -> None:
        reference = chains.reference
        if reference is None or not judgement.own_frames:
            return
        self.sframe_compared += 1
        module = reference.sites[0].module
        if module is not None and ".sframe" in module.tables:
            self.saw_sframe = True
            own = reference.sites[: judgement.own_frames]
            if sframe_walk(chains.sample, chains.locator).sites[: len(own)] == own:
                self.sframe_whole += 1
