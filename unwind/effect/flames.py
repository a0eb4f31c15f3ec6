"""Merges equal stacks for the flame graphs, in bounded memory. Start-up frames are left out."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.code.function import Function
from unwind_audit.unwind.effect.chains import Chains
from unwind_audit.unwind.effect.judged import Judged
from unwind_audit.unwind.walks.sites import Site

MAX_DISTINCT_STACKS: Final = 20_000

# Frame numbers of the kernel's chain and of the reference, innermost first; positions lost in the latter.
Key = tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]


class Stacks:
    def __init__(self) -> None:
        self.counts: dict[Key, int] = {}
        self.frames: list[Site] = []  # A site of each frame number.
        self._numbers: dict[Function | str, int] = {}

    def add(self, chains: Chains, judged: Judged) -> None:
        chain = chains.kernel_chain()
        walked = [] if chains.reference is None or chains.basis == "inferred" else chains.reference.sites
        if judged.own_frames:
            walked = walked[: judged.own_frames]
        if judged.own_entries:
            chain = chain[: judged.own_entries]
        key = (self._kernel_numbers(chains.sites(chain)), self._frame_numbers(walked), tuple(judged.lost))
        self.counts[key] = self.counts.get(key, 0) + 1
        if len(self.counts) > MAX_DISTINCT_STACKS:
            self.counts = dict(self.most_common(MAX_DISTINCT_STACKS // 2))

    def most_common(self, limit: int) -> list[tuple[Key, int]]:
        return sorted(self.counts.items(), key=_rarity)[:limit]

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


def _rarity(item: tuple[Key, int]) -> int:
    return -item[1]
