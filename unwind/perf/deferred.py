"""Joins samples with their deferred user chains, which the kernel writes on its way back to user mode."""

# Hot: compiled by mypyc.

from collections import deque
from collections.abc import Iterator

from unwind_audit.unwind.perf.sample import Sample

MAX_HELD_BYTES = 64 << 20  # Then a sample whose task still sleeps goes on without its user chain.
_SAMPLE_OVERHEAD = 600
_MAX_ENTRIES = 510  # What fits the kernel's page-sized buffer.


class DeferredChains:
    """Holds back every sample behind one that waits, so that they stay in time order."""

    def __init__(self) -> None:
        self.held: deque[tuple[Sample, int]] = deque()  # Each with its cookie, or 0.
        self._bytes = 0
        self._waiting: dict[tuple[int, int], deque[Sample]] = {}

    def hold(self, sample: Sample, cookie: int) -> None:
        self.held.append((sample, cookie))
        self._bytes += _cost(sample)
        if cookie:
            sample.deferred = True
            sample.max_user_entries = _MAX_ENTRIES
            self._waiting.setdefault((sample.tid, cookie), deque()).append(sample)

    def deliver(self, tid: int, cookie: int, chain: list[int]) -> None:
        for sample in self._waiting.pop((tid, cookie), ()):
            self._bytes -= _cost(sample)
            sample.user_chain = chain
            self._bytes += _cost(sample)

    def release(self, everything: bool) -> Iterator[Sample]:
        while self.held:
            sample, cookie = self.held[0]
            if cookie and sample.user_chain is None:
                if not everything and self._bytes <= MAX_HELD_BYTES:
                    return
                waiting = self._waiting[sample.tid, cookie]
                waiting.popleft()
                if not waiting:
                    del self._waiting[sample.tid, cookie]
            self.held.popleft()
            self._bytes -= _cost(sample)
            yield sample


def _cost(sample: Sample) -> int:
    return (
        _SAMPLE_OVERHEAD + len(sample.stack) + 40 * (len(sample.kernel_chain) + len(sample.user_chain or ()))
    )
