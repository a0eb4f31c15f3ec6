"""Merges equal stacks for the flame graphs, in bounded memory."""

# Hot: compiled by mypyc.

from array import array
from typing import Final

from unwind_audit.unwind.blame.counts import FrameNumbers, packed
from unwind_audit.unwind.walks.sites import Site

MAX_DISTINCT_STACKS: Final = 4096  # In one lane of a recording.
_DIVIDER: Final = -1
_PACKED_DIVIDER: Final = packed(_DIVIDER)

StackRow = tuple[bytes, int, int, int]  # The fields of a `MergedStack`, as plain data.


class MergedStack:
    """Holds two chains of frame numbers, each innermost first, packed as four bytes a frame."""

    def __init__(self, chains: bytes, lost: int) -> None:
        self.chains = chains  # The kernel's, the divider, and the reference.
        self.lost = lost  # As in a `SampleJudgement`.
        self.samples = 0
        self.weight = 0

    def kernel_and_reference(self) -> tuple[list[int], list[int]]:
        numbers = _unpacked(self.chains)
        divider = numbers.index(_DIVIDER)
        return numbers[:divider], numbers[divider + 1 :]

    def lost_positions(self) -> list[int]:
        return [index for index in range(self.lost.bit_length()) if self.lost >> index & 1]


class Stacks:
    """Merges equal stacks. Equally heavy ones keep the order in which they were first met."""

    def __init__(self) -> None:
        self._stacks: dict[bytes, MergedStack] = {}

    def add(
        self, kernel: list[Site], reference: list[Site], lost: int, period: int, frames: FrameNumbers
    ) -> None:
        """Adds a sample, and forgets the lighter half of the stacks whenever there are too many."""
        if len(self._stacks) >= MAX_DISTINCT_STACKS:
            self._stacks = {stack.chains: stack for stack in self.heaviest()[: MAX_DISTINCT_STACKS // 2]}
        chains = b"".join([frames.packed(site) for site in kernel]) + _PACKED_DIVIDER
        self._add(chains + b"".join([frames.packed(site) for site in reference]), lost, 1, period)

    def add_rows(self, rows: list[StackRow], numbers: list[int] | None) -> None:
        """Adds another lane's stacks. `numbers` leads from its frame numbers to ours, if they differ."""
        for chains, lost, samples, weight in rows:
            if numbers is not None:
                ours = [n if n == _DIVIDER else numbers[n] for n in _unpacked(chains)]
                chains = array("i", ours).tobytes()
            self._add(chains, lost, samples, weight)

    def rows(self) -> list[StackRow]:
        return [(s.chains, s.lost, s.samples, s.weight) for s in self._stacks.values()]

    def heaviest(self) -> list[MergedStack]:
        return sorted(self._stacks.values(), key=lambda stack: -stack.weight)

    def _add(self, chains: bytes, lost: int, samples: int, weight: int) -> None:
        stack = self._stacks.get(chains)
        if stack is None:
            stack = self._stacks[chains] = MergedStack(chains, lost)
        stack.samples += samples
        stack.weight += weight


def _unpacked(chains: bytes) -> list[int]:
    return array("i", chains).tolist()
