"""A pass over a recording, and all that `replay` and `doctor` know after it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Literal

from unwind_audit.auditor.replay.code import Code, code_at
from unwind_audit.auditor.replay.modules import OpenRecording
from unwind_audit.auditor.replay.search import ModuleSearch
from unwind_audit.auditor.replay.tally import Tally, commonest, tally_of
from unwind_audit.unwind.blame.flames import MergedStack, StackRow, Stacks
from unwind_audit.unwind.blame.frames import FrameKey, frame_key
from unwind_audit.unwind.blame.totals import LANES, Observer, RecordingTotals
from unwind_audit.unwind.perf.recording import RecordingInfo
from unwind_audit.unwind.walks.runtimes import Runtime
from unwind_audit.unwind.walks.sites import Locator

Basis = Literal["recorded", "replayed", "inferred", "none"]
_BASES: tuple[Basis, ...] = ("recorded", "replayed", "inferred")


@dataclass
class Pass:
    """Over some of a recording's lanes. It is plain data, which a worker can send."""

    info: RecordingInfo
    event: str
    choice_notes: list[str]
    is_corpus: bool
    tally: Tally
    frames: dict[FrameKey, Code]  # In the order of their numbers.
    lanes: dict[int, list[StackRow]]


def one_pass(
    recording: OpenRecording,
    locator: Locator,
    walker: str | None,
    observe: Observer | None = None,
    lanes: Iterable[int] = range(LANES),
) -> Pass:
    totals = RecordingTotals(lanes)
    totals.add_all(recording, locator, walker, observe)
    return Pass(
        recording.info,
        recording.event,
        recording.notes(),
        is_corpus=not isinstance(recording.find_module, ModuleSearch),
        tally=tally_of(totals, recording, locator),
        frames={frame_key(site): code_at(site) for site in totals.frames.sites},
        lanes={lane: stacks.rows() for lane, stacks in totals.lanes.items()},
    )


class Measured:
    """The passes together, which between them have every lane."""

    def __init__(self, passes: Sequence[Pass]) -> None:
        first = passes[0]
        self.info, self.event = first.info, first.event
        self.choice_notes, self.is_corpus = first.choice_notes, first.is_corpus
        self.tally: Tally = reduce(add, (each.tally for each in passes))
        frames = {key: code for each in passes for key, code in each.frames.items()}
        self.frames = list(frames.values())  # By the numbers in `stacks`.
        self.stacks = _merged(passes, {key: number for number, key in enumerate(frames)})  # Heaviest first.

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
        for stack in self.stacks if runtimes else ():
            if codes := [runtimes[number] for number in stack.kernel + stack.reference if number in runtimes]:
                weights[codes[0].runtime or Runtime.UNKNOWN, any(code.is_named for code in codes)] += (
                    stack.weight
                )
        return weights


def _merged(passes: Sequence[Pass], numbers: dict[FrameKey, int]) -> list[MergedStack]:
    renumbered = [None, *([numbers[key] for key in each.frames] for each in passes[1:])]
    stacks = Stacks()
    for lane in range(LANES):
        for each, ours in zip(passes, renumbered, strict=True):
            stacks.add_rows(each.lanes.get(lane, []), ours)
    return stacks.heaviest()
