"""Reads what surrounds the records of a perf.data file: its header, events and feature sections."""

from unwind_audit.errors import LimitExceeded, MalformedInput
from unwind_audit.frozen import frozen
from unwind_audit.unwind.elf.blob import Blob
from unwind_audit.unwind.perf.events import Events
from unwind_audit.unwind.perf.recording import RecordingInfo
from unwind_audit.unwind.perf.records import Order, name_at, require
from unwind_audit.unwind.perf.tasks import Tasks

MAX_SECTION_SIZE = 64 << 20

PIPE_HEADER_SIZE = 16
_FILE_HEADER_SIZE = 104
_LITTLE, _BIG = b"PERFILE2", b"2ELIFREP"
_OBSOLETE = (b"PERFFILE", b"ELIFFREP")

_BUILD_IDS, _HOSTNAME, _OS_RELEASE, _ARCH, _COMMAND, _EVENT_NAMES, _DIRECTORY = 2, 3, 4, 6, 11, 12, 24
_WANTED_FEATURES = (_BUILD_IDS, _HOSTNAME, _OS_RELEASE, _ARCH, _COMMAND, _EVENT_NAMES)


def is_perf_data(head: bytes) -> bool:
    return head.startswith((_LITTLE, _BIG, *_OBSOLETE))


def byte_order(head: bytes) -> Order:
    if head.startswith(_OBSOLETE):
        raise MalformedInput(
            "this is the first perf.data format (PERFFILE), which has no user stacks",
            "record again with perf from Linux 3.7 or later",
        )
    if not is_perf_data(head):
        raise MalformedInput("not a perf.data file")
    if len(head) < PIPE_HEADER_SIZE:
        raise MalformedInput("the file ends inside its header")
    return Order(head.startswith(_BIG))


def is_pipe(head: bytes) -> bool:
    """Returns whether this is the start of what `perf record -o -` writes, which needs no seeking."""
    return byte_order(head).u64(head, 8) == PIPE_HEADER_SIZE


@frozen
class Description:
    """Takes in the header of a file, and the records that stand for it in a pipe."""

    order: Order
    events: Events
    tasks: Tasks
    info: RecordingInfo

    def read_header(self, file: Blob, whole_directory: bool) -> tuple[int, int]:
        """Returns where the records start and end."""
        # magic, header size, attr size, (offset, size) of attrs, of data and unused, 256 feature bits
        if file.size < _FILE_HEADER_SIZE:
            raise MalformedInput("the file ends inside its header")
        header = file.read(0, _FILE_HEADER_SIZE)
        _, attr_size, attrs_at, attrs_size, start, size = self.order.words(header, 8, 6)
        try:
            self._read_events(file, _section(file, attrs_at, attrs_size), attr_size)
        except MalformedInput as error:
            raise type(error)(f"the list of events is damaged: {error}") from error
        if not _FILE_HEADER_SIZE <= start <= file.size:
            raise MalformedInput(f"the records start at offset {start:#x}, outside the {file.size}-byte file")
        if size == 0:
            self.info.defects.append(
                "perf was killed or is still recording: the last samples, the build-ids "
                "and the description of the machine are missing"
            )
            return start, file.size
        if start + size > file.size:
            self.info.defects.append(
                f"the file is truncated: it has {file.size - start:,} of {size:,} bytes of records"
            )
            return start, file.size
        features = self._feature_numbers(header)
        if _DIRECTORY in features and not whole_directory:
            self.info.defects.append(
                "this is one file of a `perf record --threads` directory; give the directory"
            )
        self._read_features(file, start + size, features)
        return start, start + size

    def note_attr(self, record: bytes) -> None:
        size = self.order.u32(record, 12) or 64
        require(record, 8 + size)
        self.events.add(record[8 : 8 + size], record[8 + size :])

    def note_feature(self, number: int, data: bytes) -> None:
        if not data:  # The end mark of a pipe's features. Its number can be that of a newer feature.
            return
        if number == _BUILD_IDS:
            self._note_build_ids(data)
        elif number == _HOSTNAME:
            self.info.hostname = name_at(data, 4)
        elif number == _OS_RELEASE:
            self.info.kernel_release = name_at(data, 4)
        elif number == _ARCH:
            self.info.machine = name_at(data, 4)
        elif number == _COMMAND:
            self.info.command = self._strings(data)
        elif number == _EVENT_NAMES:
            self._name_events(data)

    def _read_events(self, file: Blob, table: bytes, entry_size: int) -> None:
        if entry_size <= 16 or not table or len(table) % entry_size:
            raise MalformedInput(f"{len(table)} bytes do not hold entries of {entry_size}")
        ids_size = 0
        for end in range(entry_size, len(table) + 1, entry_size):  # The attr, then (offset, size) of its ids.
            offset, size = self.order.words(table, end - 16, 2)
            ids_size += size
            if ids_size > file.size:
                raise MalformedInput("their ids are larger than the file")
            self.events.add(table[end - entry_size : end - 16], _section(file, offset, size))

    def _feature_numbers(self, header: bytes) -> list[int]:
        # The bitmap is an array of the recorder's `long`. Every perf sets the bit for the host name.
        bits = sum(word << 64 * n for n, word in enumerate(self.order.words(header, 72, 4)))
        if self.order.big_endian and not bits >> _HOSTNAME & 1:
            bits = sum(self.order.u32(header, 72 + 4 * n) << 32 * n for n in range(8))
        return [number for number in range(256) if bits >> number & 1]

    def _read_features(self, file: Blob, table_at: int, features: list[int]) -> None:
        try:
            for index, number in enumerate(features):
                offset, size = self.order.words(file.read(table_at + 16 * index, 16), 0, 2)
                if number in _WANTED_FEATURES:
                    self.note_feature(number, _section(file, offset, size))
                elif size and offset + size > file.size:
                    raise MalformedInput(f"section {number} ends past the end of the file")
        except MalformedInput as error:
            self.info.defects.append(f"the sections after the records are truncated or damaged: {error}")

    def _note_build_ids(self, data: bytes) -> None:
        at = 0
        while at < len(data):
            size = self.order.u16(data, at + 6)
            if size == 0:  # Padding, or an entry that some writers leave empty.
                return
            self.tasks.note_build_id(data[at : at + size])
            at += size

    def _name_events(self, data: bytes) -> None:
        # u32 count, u32 size of an attr; then for each event: the attr, u32 count of ids, name, ids
        at, attr_size = 8, self.order.u32(data, 4)
        for event in self.events.all[: self.order.u32(data, 0)]:
            at += attr_size + 8
            ids, size = self.order.u32(data, at - 8), self.order.u32(data, at - 4)
            if not event.is_generic:
                event.name = name_at(data[at : at + size], 0) or event.name
            at += size + 8 * ids

    def _strings(self, data: bytes) -> tuple[str, ...]:
        strings, at = [], 4
        for _ in range(self.order.u32(data, 0)):
            size = self.order.u32(data, at)
            strings.append(name_at(data[at + 4 : at + 4 + size], 0))
            at += 4 + size
        return tuple(strings)


def _section(file: Blob, offset: int, size: int) -> bytes:
    if MAX_SECTION_SIZE < size <= file.size:
        raise LimitExceeded(f"a section of {size:,} bytes is over the limit of {MAX_SECTION_SIZE:,}")
    return file.read(offset, size) if size else b""
