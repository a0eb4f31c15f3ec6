"""Merges equal stacks for the flame graphs, in bounded memory. Start-up frames are left out."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.blame.chains import SampleStacks
from unwind_audit.unwind.blame.judgement import SampleJudgement
from unwind_audit.unwind.verdicts.function import Function
from unwind_audit.unwind.walks.sites import Site

MAX_DISTINCT_STACKS: Final = 20_000

# Frame numbers of the kernel's chain and of the reference, innermost first.
Key = tuple[tuple[int, ...], ...]


class MergedStack:
    def __init__(self, key: Key, lost: list[int]) -> None:
        self.key = key
        self.lost = lost  # Positions in the reference.
        self.samples = 0


class Stacks:
    def __init__(self) -> None:
        self._stacks: dict[Key, MergedStack] = {}
        self.frames: list[Site] = []  # A site of each frame number.
        self._numbers: dict[Function | str, int] = {}

    def add(self, chains: SampleStacks, judgement: SampleJudgement) -> None:
        chain = chains.kernel_chain()
        walked = [] if chains.reference is None or chains.basis == "inferred" else chains.reference.sites
        if judgement.own_frames:
            walked = walked[: judgement.own_frames]
        if judgement.own_entries:
            chain = chain[: judgement.own_entries]
        key = (self._kernel_numbers(chains.sites(chain)), self._frame_numbers(walked))
        stack = self._stacks.get(key)
        if stack is None:
            if len(self._stacks) == MAX_DISTINCT_STACKS:
                self._stacks = {kept.key: kept for kept in self.most_common()[: MAX_DISTINCT_STACKS // 2]}
            stack = self._stacks[key] = MergedStack(key, judgement.lost)
        stack.samples += 1

    def most_common(self) -> list[MergedStack]:
        return sorted(self._stacks.values(), key=lambda stack: -stack.samples)

    def _kernel_numbers(self, sites: list[Site]) -> tuple[int, ...]:
        """A run of garbage, which can be as long as the kernel's limit, becomes one frame."""
        kept = [
            s
            for i, s in enumerate(sites)
            if s.mapping is not None or not i or sites[i - 1].mapping is not None
        ]
        return self._frame_numbers(kept)

    def _frame_numbers(self, sites: list[Site]) -> tuple[int, ...]:
        return tuple([self._number(site) for site in sites])

    def _number(self, site: Site) -> int:
        function = site.function
        mapping = site.mapping
        key = function if function is not None else "" if mapping is None else mapping.path
        number = self._numbers.get(key)
        if number is None:
            number = self._numbers[key] = len(self.frames)
            self.frames.append(site)
        return number
