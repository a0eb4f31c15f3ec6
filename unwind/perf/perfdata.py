"""Reads perf.data: a file, a pipe, or the files of a `--threads` directory.

The formats are those of include/uapi/linux/perf_event.h and tools/perf/util/header.c in Linux.
"""

# Hot: compiled by mypyc.

from collections.abc import Callable, Iterable, Iterator
from typing import Final

from unwind_audit.errors import MalformedInput, UnreadableInput
from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.elf.blob import Blob
from unwind_audit.unwind.perf import records as kinds
from unwind_audit.unwind.perf import twin_events
from unwind_audit.unwind.perf.events import ABI_32, ABI_64, Events
from unwind_audit.unwind.perf.header import PIPE_HEADER_SIZE, Description, byte_order, is_pipe
from unwind_audit.unwind.perf.ordering import MAX_QUEUED_BYTES, NOWHERE, DeferredChains, Queued, TimeOrder
from unwind_audit.unwind.perf.recording import (
    RecordingInfo,
    machine_from_path,
    machine_from_registers,
    task_architecture,
)
from unwind_audit.unwind.perf.records import FileRecords, Inflater, Records, StreamRecords
from unwind_audit.unwind.perf.sample import Sample, lane_of
from unwind_audit.unwind.perf.tasks import CPU_MODE, USER_MODE, Process, Tasks

_ORDERED: Final = (kinds.MMAP, kinds.MMAP2, kinds.COMM, kinds.FORK, kinds.EXIT, kinds.CALLCHAIN_DEFERRED)
_FILTERED: Final = 1 << 15  # In the `misc` of LOST_SAMPLES: a BPF filter dropped them on purpose.
_GUEST_USER_MODE: Final = 5


class PerfFiles:
    """Reads a recording in one file, or in `data` and then `data.0`, `data.1`..., which are bare records."""

    def __init__(
        self, files: list[Blob], trust_stack_size: bool = False, budget: int = MAX_QUEUED_BYTES
    ) -> None:
        self.info = RecordingInfo()
        self.lanes: frozenset[int] | None = None  # If set, other samples may come without chain and dump.
        self._files = files
        self._trust_stack_size = trust_stack_size
        self._budget = budget
        self._unread: tuple[_Reader, list[Records]] | None = self._begin()

    def samples(self) -> Iterator[Sample]:
        reader, streams = self._unread or self._begin()
        self._unread = None
        if twin_events.are_twins(reader.events.all):
            return twin_events.joined(reader.samples(streams))
        reader.lanes = self.lanes
        for stream in streams:
            stream.heads_only = self.lanes is not None
        return reader.samples(streams)

    def _begin(self) -> "tuple[_Reader, list[Records]]":
        self.info.defects.clear()
        first = self._files[0]
        head = first.read(0, min(first.size, PIPE_HEADER_SIZE))
        reader = _Reader(head, self.info, self._files, self._trust_stack_size, self._budget)
        start, end = PIPE_HEADER_SIZE, first.size
        if not is_pipe(head):
            start, end = reader.description.read_header(first, len(self._files) > 1)
        stretches = [(first, start, end)] + [(file, 0, file.size) for file in self._files[1:]]
        return reader, [FileRecords(file, reader.order, start, end) for file, start, end in stretches]


class PerfPipe:
    """Reads what `perf record -o -` writes. `head` is its header, and `read` gives what follows."""

    def __init__(self, head: bytes, read: Callable[[int], bytes], trust_stack_size: bool = False) -> None:
        self.info = RecordingInfo()
        self._reader = _Reader(head, self.info, [], trust_stack_size, MAX_QUEUED_BYTES)
        self._streams: list[Records] = [StreamRecords(read, self._reader.order, PIPE_HEADER_SIZE)]

    def samples(self) -> Iterator[Sample]:
        if not self._streams:
            raise UnreadableInput("a pipe can be read only once", "save the recording to a file")
        streams, self._streams = self._streams, []
        return self._reader.samples(streams)


class _Reader:
    """Makes one pass.

    A record that makes no sense is skipped, and damage that hides the next one ends its file.
    """

    def __init__(
        self, head: bytes, info: RecordingInfo, files: list[Blob], trust_size: bool, budget: int
    ) -> None:
        self.order = byte_order(head)
        self._info = info
        info.big_endian = self.order.big_endian
        self.events = Events(self.order)
        self._tasks = Tasks(self.order, info)
        self.description = Description(self.order, self.events, self._tasks, info)
        self._queue = TimeOrder(files, budget)
        self._deferred = DeferredChains()
        self._deferring = False
        self._stopped_at = b""  # The record at which `_queue_up` returned.
        self.lanes: frozenset[int] | None = None
        self._files = files
        self._count = 0
        self._seekable = bool(files)
        self._trust_size = trust_size
        self._lost = 0
        self._lost_samples = 0
        self._skipped = 0
        self._first_skipped = ""
        self._machine = ""  # The one that the three below were worked out for.
        self._native: Architecture | None = None
        self._narrow: Architecture | None = None
        self._wide: Architecture | None = None

    def samples(self, streams: list[Records]) -> Iterator[Sample]:
        try:
            for batch in self._batches(streams):
                for item in batch:
                    sample = self._apply(item)
                    if sample is not None:
                        yield sample
                    elif self._deferring:
                        yield from self._deferred.release(False)
            yield from self._deferred.release(True)
        finally:
            self._queue.close()
        if self._skipped:
            self._info.defects.append(
                f"damaged records were skipped ({self._skipped:,}); {self._first_skipped}"
            )
        if not self.events.all:
            raise MalformedInput("the stream ends before it describes any event")

    def _batches(self, streams: list[Records]) -> Iterator[Iterable[Queued]]:
        for number, stream in enumerate(streams):
            name = f" of data file {number}" if number else ""
            try:
                for _ in self._rounds(stream, number if self._seekable else NOWHERE):
                    if len(streams) == 1:  # A round of one file says nothing of the others.
                        yield self._queue.finish_round()
            except MalformedInput as error:
                self._info.defects.append(
                    f"reading stopped at the record at offset {stream.offset:#x}{name}: {error}"
                )
        yield self._queue.finish()

    def _rounds(self, stream: Records, file: int) -> Iterator[None]:
        """Queues the stream's records, and pauses at the end of each round."""
        inflater: Inflater | None = None
        while self._queue_up(stream, file):
            if stream.kind == kinds.FINISHED_ROUND:
                yield None
                continue
            inflater = inflater or Inflater(self.order)
            inflater.feed(stream.kind, self._stopped_at)
            while self._queue_up(inflater.records, NOWHERE):
                if inflater.records.kind != kinds.FINISHED_ROUND:
                    raise MalformedInput("it holds another compressed record")
                yield None
        if stream.inside_record() or (inflater is not None and inflater.is_cut_short()):
            raise MalformedInput("the recording ends inside it")

    def _queue_up(self, stream: Records, file: int) -> bool:
        """Returns True at the end of a round or a compressed record, and False at the end of the stream."""
        while True:
            record = stream.next()
            if not record:
                return False
            kind = stream.kind
            if kind in (kinds.FINISHED_ROUND, kinds.COMPRESSED, kinds.COMPRESSED2):
                self._stopped_at = record
                return True
            try:
                if kind == kinds.SAMPLE:
                    time_at = self.events.of_sample(record).time_at
                    time = self.order.u64(record, time_at) if time_at else self._queue.latest
                    self._queue.add(Queued(time, record, file, stream.offset))
                elif kind in _ORDERED:
                    own = self.events.time_of_other(record)
                    self._queue.add(
                        Queued(self._queue.latest if own is None else own, record, file, stream.offset)
                    )
                else:
                    self._note(kind, record)
            except MalformedInput as error:
                self._skip(kind, stream.offset, error)

    def _note(self, kind: int, record: bytes) -> None:
        if kind == kinds.LOST:
            self._lost += self.order.u64(record, 16)
        elif kind == kinds.LOST_SAMPLES and not self.order.u16(record, 4) & _FILTERED:
            self._lost_samples += self.order.u64(record, 8)
        elif kind == kinds.HEADER_ATTR:
            self.description.note_attr(record)
        elif kind == kinds.FEATURE:
            self.description.note_feature(self.order.u64(record, 8), record[16:])
        elif kind == kinds.BUILD_ID:
            self._tasks.note_build_id(record)
        self._info.lost_records = max(self._lost, self._lost_samples)  # perf ends by repeating the total.

    def _apply(self, item: Queued) -> Sample | None:
        record = item.record
        kind = self.order.u32(record, 0)
        try:
            if kind == kinds.SAMPLE:
                return self._sample(item)
            if kind in (kinds.MMAP, kinds.MMAP2):
                mapping = self._tasks.map(record, kind == kinds.MMAP2)
                if mapping is not None and not self._info.machine:
                    self._info.machine = self._machine_by_registers() or machine_from_path(mapping.path)
            elif kind == kinds.COMM:
                self._tasks.rename(record)
            elif kind == kinds.FORK:
                self._tasks.fork(record)
            elif kind == kinds.EXIT:
                self._tasks.exit(record)
            else:  # header, cookie, count, the chain, pid, tid...
                count = self.order.u64(record, 16)
                tid = self.order.u32(record, 28 + 8 * count)
                self._deferred.deliver(tid, self.order.u64(record, 8), self.order.words(record, 24, count))
        except MalformedInput as error:
            self._skip(kind, item.offset, error)
        return None

    def _sample(self, item: Queued) -> Sample | None:
        order, record, number = self.order, item.record, self._count
        self._count += 1
        event = self.events.of_sample(record)
        if not self._info.events:
            self._info.events = self.events.names()
        pid = order.u32(record, event.tid_at) if event.tid_at else 0
        tid = order.u32(record, event.tid_at + 4) if event.tid_at else 0
        thread = self._tasks.thread(pid, tid)
        sample = Sample(pid, tid, item.time, self._tasks.space_of(thread.process))
        sample.comm, sample.number = thread.comm, number
        lanes = self.lanes
        if lanes is not None and lane_of(number) not in lanes:
            sample.event = event.name
            return sample
        if lanes is not None and len(record) < order.u16(record, 6):
            record = self._files[item.file].read(item.offset, order.u16(record, 6))
        mode = order.u16(record, 4) & CPU_MODE
        sample.in_kernel = mode != USER_MODE and mode != _GUEST_USER_MODE and mode != 0
        abi, cookie = event.decode(record, sample, self._trust_size)
        sample.arch = self._architecture(abi, thread.process)
        if cookie or self._deferring:
            self._deferring = True
            self._deferred.hold(sample, cookie)
            return None
        return sample

    def _architecture(self, abi: int, process: Process) -> Architecture | None:
        machine = self._info.machine
        if machine is not self._machine:
            self._machine = machine
            self._native = task_architecture(machine, self.order.big_endian)
            self._narrow = task_architecture(machine, self.order.big_endian, 4)
            self._wide = task_architecture(machine, self.order.big_endian, 8)
        if abi & ABI_64:
            return self._wide
        return self._narrow if abi & ABI_32 or process.narrow else self._native

    def _machine_by_registers(self) -> str:
        return machine_from_registers(self.events.all[0].register_mask)

    def _skip(self, kind: int, offset: int, error: MalformedInput) -> None:
        self._skipped += 1
        if not self._first_skipped:
            self._first_skipped = f"the first has type {kind} and offset {offset:#x}: {error}"
