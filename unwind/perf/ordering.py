"""Puts records in time order in bounded memory, and joins samples with their deferred user chains.

perf writes each CPU's buffer in turn, and marks the end of a round. Whatever is older than the round
before the last can go. Where rounds are long or absent, the queue becomes an external merge sort.
"""

# Hot: compiled by mypyc.

import heapq
import os
from collections import deque
from collections.abc import Iterable, Iterator
from operator import attrgetter
from struct import Struct
from typing import IO, Final

from unwind_audit.errors import UnreadableInput
from unwind_audit.unwind.elf.blob import Blob
from unwind_audit.unwind.elf.spill import MORE_ROOM, temporary_file
from unwind_audit.unwind.perf.sample import Sample

MAX_QUEUED_BYTES: Final = 48 << 20
_OVERHEAD: Final = 200  # What Python adds to each queued record.
_RUN_BLOCK_SIZE: Final = 1 << 15

NOWHERE: Final = -1  # The file number of a record that cannot be read again.
_ENTRY: Final = Struct("=QiQI")  # time, file, offset, size; then the record itself, if it is NOWHERE
_ENTRY_SIZE: Final = 24
_TIME: Final = attrgetter("time")


class Queued:
    def __init__(self, time: int, record: bytes, file: int, offset: int) -> None:
        self.time = time
        self.record = record
        self.file = file
        self.offset = offset


class TimeOrder:
    """Sorts records by time. Records of equal time keep the order in which they were added."""

    def __init__(self, files: list[Blob], budget: int = MAX_QUEUED_BYTES) -> None:
        self.latest = 0
        self._files = files
        self._budget = budget
        self._queue: list[Queued] = []
        self._bytes = 0
        self._safe = 0  # The latest time before the last round.
        self._spill: IO[bytes] | None = None
        self._runs: list[_Run] = []

    def add(self, item: Queued) -> None:
        self._queue.append(item)
        self._bytes += len(item.record) + _OVERHEAD
        if item.time > self.latest:
            self.latest = item.time
        if self._bytes > self._budget:
            try:
                self._write_run()
            except OSError as error:
                raise UnreadableInput(
                    f"cannot sort the samples in a temporary file: {error.strerror}",
                    MORE_ROOM,
                ) from error

    def finish_round(self) -> Iterable[Queued]:
        limit, self._safe = self._safe, self.latest
        return self._until(limit)

    def finish(self) -> Iterable[Queued]:
        return self._until(self.latest)

    def close(self) -> None:
        if self._spill is not None:
            self._spill.close()
            self._spill = None

    def _until(self, limit: int) -> Iterable[Queued]:
        self._queue.sort(key=_TIME)
        count = 0
        for item in self._queue:
            if item.time > limit:
                break
            count += 1
            self._bytes -= len(item.record) + _OVERHEAD
        ready = self._queue[:count]
        self._queue = self._queue[count:]
        self._runs = [run for run in self._runs if not run.done()]
        if not self._runs:
            self.close()
            return ready
        return heapq.merge(*[run.until(limit) for run in self._runs], ready, key=_TIME)

    def _write_run(self) -> None:
        if self._spill is None:
            self._spill = temporary_file()
        self._queue.sort(key=_TIME)
        start = self._spill.tell()
        with open(self._spill.fileno(), "wb", closefd=False) as out:
            for item in self._queue:
                out.write(_ENTRY.pack(item.time, item.file, item.offset, len(item.record)))
                if item.file == NOWHERE:
                    out.write(item.record)
        self._runs.append(_Run(self._spill.fileno(), start, self._spill.tell(), self._files))
        self._queue = []
        self._bytes = 0


class _Run:
    """Reads a sorted stretch of the temporary file."""

    def __init__(self, descriptor: int, start: int, end: int, files: list[Blob]) -> None:
        self._descriptor = descriptor
        self._position = start
        self._end = end
        self._files = files
        self._block = b""
        self._block_start = start

    def done(self) -> bool:
        return self._position >= self._end

    def until(self, limit: int) -> Iterator[Queued]:
        while not self.done():
            time, file, offset, size = _ENTRY.unpack(self._read(self._position, _ENTRY_SIZE))
            if time > limit:
                return
            self._position += _ENTRY_SIZE
            if file == NOWHERE:
                record = self._read(self._position, size)
                self._position += size
            else:
                record = self._files[file].read(offset, size)
            yield Queued(time, record, file, offset)

    def _read(self, position: int, size: int) -> bytes:
        if position + size > self._block_start + len(self._block):
            self._block = os.pread(self._descriptor, max(size, _RUN_BLOCK_SIZE), position)
            self._block_start = position
        at = position - self._block_start
        return self._block[at : at + size]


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
