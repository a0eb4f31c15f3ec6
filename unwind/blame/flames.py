"""Merges equal stacks for the flame graphs, in bounded memory. Start-up frames are left out."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.blame.chains import SampleStacks
from unwind_audit.unwind.blame.counts import FrameNumbers
from unwind_audit.unwind.blame.judgement import SampleJudgement

MAX_DISTINCT_STACKS: Final = 4096  # In one lane of a recording.

Chain = tuple[int, ...]  # Frame numbers, innermost first.
StackRow = tuple[Chain, Chain, list[int], int, int]  # The fields of a `MergedStack`, as plain data.


class MergedStack:
    def __init__(self, kernel: Chain, reference: Chain, lost: list[int]) -> None:
        self.kernel = kernel
        self.reference = reference
        self.lost = lost  # Positions in the reference.
        self.samples = 0
        self.weight = 0


class Stacks:
    """Merges equal stacks. Equally heavy ones keep the order in which they were first met."""

    def __init__(self) -> None:
        self._stacks: dict[tuple[Chain, Chain], MergedStack] = {}

    def add_sample(self, chains: SampleStacks, judgement: SampleJudgement, frames: FrameNumbers) -> None:
        """Adds a sample, and forgets the lighter half of the stacks whenever there are too many."""
        if len(self._stacks) >= MAX_DISTINCT_STACKS:
            kept = self.heaviest()[: MAX_DISTINCT_STACKS // 2]
            self._stacks = {(stack.kernel, stack.reference): stack for stack in kept}
        walked = [] if chains.reference is None or chains.basis == "inferred" else chains.reference.sites
        reference = [frames.number(walked[index]) for index in range(judgement.own_frames or len(walked))]
        kernel = _kernel_numbers(chains, judgement.own_entries, frames)
        self._add(tuple(kernel), tuple(reference), judgement.lost, 1, chains.sample.period)

    def add_rows(self, rows: list[StackRow], numbers: list[int] | None) -> None:
        """Adds another lane's stacks. `numbers` leads from its frame numbers to ours, if they differ."""
        for kernel, reference, lost, samples, weight in rows:
            if numbers is not None:
                kernel = tuple([numbers[number] for number in kernel])
                reference = tuple([numbers[number] for number in reference])
            self._add(kernel, reference, lost, samples, weight)

    def rows(self) -> list[StackRow]:
        return [(s.kernel, s.reference, s.lost, s.samples, s.weight) for s in self._stacks.values()]

    def heaviest(self) -> list[MergedStack]:
        return sorted(self._stacks.values(), key=lambda stack: -stack.weight)

    def _add(self, kernel: Chain, reference: Chain, lost: list[int], samples: int, weight: int) -> None:
        key = (kernel, reference)
        stack = self._stacks.get(key)
        if stack is None:
            stack = self._stacks[key] = MergedStack(kernel, reference, lost)
        stack.samples += samples
        stack.weight += weight


def _kernel_numbers(chains: SampleStacks, own_entries: int, frames: FrameNumbers) -> list[int]:
    """Returns the frames of the kernel's chain. A run of garbage, however long, becomes one frame."""
    chain = chains.kernel_chain()
    numbers: list[int] = []
    in_garbage = False
    for index in range(min(own_entries or len(chain), len(chain))):
        site = chains.locator.site(chains.sample, chain[index], index == 0)
        if site.mapping is not None or not in_garbage:
            numbers.append(frames.number(site))
        in_garbage = site.mapping is None
    return numbers
