"""One pass over a recording, and all that `replay` and `doctor` know after it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from unwind_audit.auditor.replay.code import Code, code_at
from unwind_audit.auditor.replay.modules import OpenRecording
from unwind_audit.auditor.replay.search import ModuleSearch
from unwind_audit.auditor.replay.tally import Tally, commonest, tally_of
from unwind_audit.unwind.blame.chains import SampleStacks
from unwind_audit.unwind.blame.flames import Stacks
from unwind_audit.unwind.blame.judgement import SampleJudgement
from unwind_audit.unwind.blame.totals import RecordingTotals, walk_samples
from unwind_audit.unwind.perf.recording import RecordingInfo
from unwind_audit.unwind.walks.runtimes import Runtime
from unwind_audit.unwind.walks.sites import Locator

BATCH = 8192  # Samples.

Observer = Callable[[SampleStacks, SampleJudgement], None]
Basis = Literal["recorded", "replayed", "inferred", "none"]
_BASES: tuple[Basis, ...] = ("recorded", "replayed", "inferred")


@dataclass
class Measured:
    info: RecordingInfo
    event: str
    choice_notes: list[str]
    is_corpus: bool
    tally: Tally
    stacks: Stacks
    frames: Sequence[Code]  # By the numbers in `stacks`.

    @property
    def arch(self) -> str:
        return commonest(self.tally.arches) or self.info.machine or "unknown"

    @property
    def basis(self) -> Basis:
        bases = self.tally.bases
        return commonest({basis: bases[basis] for basis in _BASES if bases[basis]}) or "none"

    @cached_property
    def generated(self) -> Counter[tuple[Runtime, bool]]:
        """The weight of the stacks that hold generated code, by runtime and whether any has a name."""
        runtimes = {number: code for number, code in enumerate(self.frames) if code.runtime is not None}
        weights: Counter[tuple[Runtime, bool]] = Counter()
        for stack in self.stacks.in_order_met() if runtimes else ():
            if codes := [runtimes[number] for number in stack.kernel + stack.reference if number in runtimes]:
                weights[codes[0].runtime or Runtime.UNKNOWN, any(code.is_named for code in codes)] += (
                    stack.weight
                )
        return weights


def measure(
    recording: OpenRecording, locator: Locator, walker: str | None, observe: Observer | None = None
) -> Measured:
    totals = RecordingTotals()
    for number, chains in enumerate(walk_samples(recording, locator, walker), 1):
        judgement = totals.add(chains)
        if observe:
            observe(chains, judgement)
        if not number % BATCH:
            totals.stacks.trim()
    frames = list(map(code_at, totals.frames.sites))
    tally = tally_of(totals, recording, locator)
    is_corpus = not isinstance(recording.find_module, ModuleSearch)
    return Measured(
        recording.info, recording.event, recording.notes(), is_corpus, tally, totals.stacks, frames
    )
