"""Walks and judges every sample of a recording in one pass, and keeps only totals."""

# Hot: compiled by mypyc.

from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum

from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.blame.chains import SampleStacks
from unwind_audit.unwind.blame.counts import FrameNumbers, JudgementCounts
from unwind_audit.unwind.blame.flames import Stacks
from unwind_audit.unwind.blame.judgement import SampleJudgement
from unwind_audit.unwind.blame.outcome import Obstacle, Outcome
from unwind_audit.unwind.blame.runtime_weights import RuntimeWeights
from unwind_audit.unwind.perf.recording import SampleSource
from unwind_audit.unwind.perf.sample import LARGEST_DUMP, Sample, lane_of
from unwind_audit.unwind.walks.address_info import Stop
from unwind_audit.unwind.walks.kernel import walker_for, walkers_of
from unwind_audit.unwind.walks.reference import sframe_walk
from unwind_audit.unwind.walks.sites import Locator
from unwind_audit.unwind.walks.walker import Walker

Observer = Callable[[SampleStacks, SampleJudgement], None]


class _Walks:
    """Makes the chains of samples.

    `variant` overrides the walker that the recording's kernel release suggests.
    """

    def __init__(self, recording: SampleSource, locator: Locator, variant: str | None) -> None:
        self._recording = recording
        self._locator = locator
        self._variant = variant
        self._arch: Architecture | None = None
        self._walker: Walker | None = None

    def of(self, sample: Sample) -> SampleStacks:
        arch = sample.arch
        if arch is not self._arch:
            release = self._recording.info.kernel_release
            self._arch, self._walker = (
                arch,
                None if arch is None else walker_for(arch, release, self._variant),
            )
        walker = self._walker
        if walker is None and arch is not None and sample.user_chain and len(sample.user_chain) > 1:
            walker = walker_for(arch)  # An old release that walks all the same: its vendor backported that.
        return SampleStacks(
            sample, self._locator, walker, walker is not None and walker.name == self._variant
        )


def walk_samples(recording: SampleSource, locator: Locator, variant: str | None) -> Iterator[SampleStacks]:
    return map(_Walks(recording, locator, variant).of, recording.samples())


class Mark(IntEnum):
    """Names what can be said of a sample, beside its outcome."""

    DUMP = 1
    EMPTY_DUMP = 2
    BEYOND_ANY_DUMP = 3  # Its reference needs more than the largest dump holds.
    REPLAY_EQUAL = 4  # To the recorded chain.
    REPLAY_PREFIX = 5
    REPLAY_DIFFERENT = 6
    SFRAME_COMPARED = 7
    SFRAME_PRESENT = 8  # In the sampled module.
    SFRAME_WHOLE = 9
    BESIDE_GENERATED_CODE = 10  # Its chain is broken, and its process has some.


class Extremes:
    def __init__(self) -> None:
        self._least = -1
        self._greatest = -1

    def add(self, value: int) -> None:
        if value > self._greatest:
            self._greatest = value
        if value < self._least or self._least < 0:
            self._least = value

    def ends(self) -> set[int]:
        return {self._least, self._greatest} - {-1}


class RecordingTotals:
    def __init__(self, lanes: Iterable[int], with_stacks: bool) -> None:
        """Counts only the samples of `lanes`, and keeps their stacks if `with_stacks` is true."""
        self._with_stacks = with_stacks
        self.runtimes = RuntimeWeights()
        self.frames = FrameNumbers()
        self.counts = JudgementCounts(self.frames)
        self.lanes = {lane: Stacks() for lane in lanes}
        self.by_walker: dict[tuple[str, Outcome], int] = {}  # Replays, where there are several variants.
        self.arches: dict[str, int] = {}
        self.bases: dict[str, int] = {}
        self.walkers: dict[Walker, int] = {}
        self.marks: dict[Mark, int] = {}
        self.periods = Extremes()
        self.dump_sizes = Extremes()
        self.depth_limits = Extremes()
        self._variants: dict[str, list[Walker]] = {}

    def add_all(
        self, recording: SampleSource, locator: Locator, variant: str | None, observe: Observer | None
    ) -> None:
        walks = _Walks(recording, locator, variant)
        for number, sample in enumerate(recording.samples()):
            stacks = self.lanes.get(lane_of(number if sample.number < 0 else sample.number))
            if stacks is not None:
                chains = walks.of(sample)
                judgement = chains.judge()
                kernel, reference = chains.own_kernel_chain(judgement), chains.own_reference(judgement)
                self.runtimes.add(kernel, reference, sample.period)
                if self._with_stacks:
                    stacks.add(kernel, reference, judgement.lost, sample.period, self.frames)
                self._add(chains, judgement)
                if observe is not None:
                    observe(chains, judgement)

    def _add(self, chains: SampleStacks, judgement: SampleJudgement) -> None:
        sample = chains.sample
        self.counts.add(judgement, sample.period)
        self.periods.add(sample.period)
        self.depth_limits.add(sample.max_user_entries)
        self.bases[chains.basis] = self.bases.get(chains.basis, 0) + 1
        if chains.walker is not None:
            self.walkers[chains.walker] = self.walkers.get(chains.walker, 0) + 1
        arch = sample.arch
        if arch is not None:
            name = arch.name
            self.arches[name] = self.arches.get(name, 0) + 1
            self._replay_variants(chains, arch, name)
        if sample.dump_size or sample.stack:
            self._note_dump(chains, judgement)
        elif judgement.outcome is Outcome.BROKEN and chains.locator.table(sample).has_generated_code(sample):
            self._mark(Mark.BESIDE_GENERATED_CODE)
        self._check_agreement(chains)
        self._forecast_sframe(chains, judgement)

    def _mark(self, mark: Mark) -> None:
        self.marks[mark] = self.marks.get(mark, 0) + 1

    def _note_dump(self, chains: SampleStacks, judgement: SampleJudgement) -> None:
        self.dump_sizes.add(chains.sample.dump_size)
        self._mark(Mark.DUMP)
        reference = chains.reference
        if not chains.sample.stack:
            self._mark(Mark.EMPTY_DUMP)
        elif (
            judgement.cut is Obstacle.SHORT_DUMP and reference is not None and reference.missed > LARGEST_DUMP
        ):
            self._mark(Mark.BEYOND_ANY_DUMP)

    def _replay_variants(self, chains: SampleStacks, arch: Architecture, name: str) -> None:
        variants = self._variants.get(name)
        if variants is None:
            variants = self._variants[name] = walkers_of(arch)
        if len(variants) > 1:
            for walker in variants:
                key = (walker.name, chains.judge_replay(walker).outcome)
                self.by_walker[key] = self.by_walker.get(key, 0) + 1

    def _check_agreement(self, chains: SampleStacks) -> None:
        replay = chains.replay
        recorded = chains.recorded
        if replay is None or not recorded or not chains.sample.stack:
            return
        cut = replay.stop is Stop.OUTSIDE_CAPTURE or replay.stop is Stop.MISSING_REGISTER
        if replay.chain == recorded:
            self._mark(Mark.REPLAY_EQUAL)
        elif cut and replay.chain == recorded[: len(replay.chain)]:
            self._mark(Mark.REPLAY_PREFIX)
        else:
            self._mark(Mark.REPLAY_DIFFERENT)

    def _forecast_sframe(self, chains: SampleStacks, judgement: SampleJudgement) -> None:
        reference = chains.reference
        if reference is None or not judgement.own_frames:
            return
        self._mark(Mark.SFRAME_COMPARED)
        module = reference.sites[0].module
        if module is not None and ".sframe" in module.tables:
            self._mark(Mark.SFRAME_PRESENT)
            own = reference.sites[: judgement.own_frames]
            if sframe_walk(chains.sample, chains.locator).sites[: len(own)] == own:
                self._mark(Mark.SFRAME_WHOLE)
