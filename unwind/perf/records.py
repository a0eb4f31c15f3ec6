"""Cuts a stream of perf.data into records, unpacks the compressed ones, and reads their fields."""

# Hot: compiled by mypyc.

from collections.abc import Callable
from struct import Struct
from typing import Any, Final

from unwind_audit.errors import LimitExceeded, MalformedInput
from unwind_audit.text import decode_name
from unwind_audit.unwind.elf.blob import Blob
from unwind_audit.unwind.elf.words import word_at


class Order:
    """Decodes fields in a file's byte order, and checks each read against the end of `data`."""

    def __init__(self, big_endian: bool) -> None:
        self.big_endian = big_endian
        self.prefix = ">" if big_endian else "<"
        self._unpack_words = [Struct(f"{self.prefix}{count}Q").unpack_from for count in range(136)]

    def u16(self, data: bytes, at: int) -> int:
        require(data, at + 2)
        return data[at] << 8 | data[at + 1] if self.big_endian else data[at + 1] << 8 | data[at]

    def u32(self, data: bytes, at: int) -> int:
        require(data, at + 4)
        return word_at(data, at, 4, self.big_endian)

    def u64(self, data: bytes, at: int) -> int:
        require(data, at + 8)
        return word_at(data, at, 8, self.big_endian)

    def words(self, data: bytes, at: int, count: int) -> list[int]:
        require(data, at + 8 * count)
        if count < len(self._unpack_words):
            return list(self._unpack_words[count](data, at))
        return list(Struct(f"{self.prefix}{count}Q").unpack_from(data, at))


def require(data: bytes, size: int) -> None:
    if len(data) < size:
        raise MalformedInput(f"its fields need {size} bytes, but it has {len(data)}")


def name_at(data: bytes, at: int) -> str:
    """Returns the NUL-terminated name that starts at `at`."""
    require(data, at)
    return decode_name(data[at:].partition(b"\0")[0])


MAX_RECORD_SIZE: Final = 1 << 26  # perf's own records cannot pass 64 KiB; simpleperf's can.
MAX_EXPANSION: Final = 5000  # Of compressed records. The largest dumps, nearly empty, reach about 3,000.
_FREE_EXPANSION: Final = 1 << 24  # Bytes, before that limit applies.

MMAP: Final = 1
LOST: Final = 2
COMM: Final = 3
EXIT: Final = 4
FORK: Final = 7
SAMPLE: Final = 9
MMAP2: Final = 10
LOST_SAMPLES: Final = 13
CALLCHAIN_DEFERRED: Final = 22
HEADER_ATTR: Final = 64
TRACING_DATA: Final = 66
BUILD_ID: Final = 67
FINISHED_ROUND: Final = 68
AUXTRACE: Final = 71
FEATURE: Final = 80
COMPRESSED: Final = 81
COMPRESSED2: Final = 83
_SIMPLEPERF: Final = 32768  # From this type on, `misc` holds the high half of the size.
_LAST_TYPE: Final = 0xFFFF

_FULL_RECORD: Final = 65520  # From this size on, a compressed record had no room for more.
_BLOCK_SIZE: Final = 120 << 10  # From 128 KiB on, malloc would map fresh pages for each block.
_SAMPLE_HEAD: Final = 128  # It holds the ids, the task and the time.
_LARGE_SAMPLE: Final = 4096  # To read past a smaller one costs less than a system call.
_STATUS_TEXT: Final = b"[ perf record:"  # Follows a stream that was saved with `2>&1`.


class Records:
    """Cuts a stream into records. Every record begins with u32 type, u16 misc, u16 size."""

    def __init__(self, order: Order, offset: int) -> None:
        self._order = order
        self._block = b""
        self._at = 0
        self._block_offset = offset
        self._to_skip = 0
        self.heads_only = False  # Of a large sample in a file, give only the first bytes.
        self.kind = 0  # Of the latest record, as is the offset.
        self.offset = offset

    def next(self) -> bytes:
        """Returns the next record, or nothing if the stream does not hold all of it."""
        if self._to_skip and not self._skip():
            return b""
        self.offset = self._block_offset + self._at
        if self._at + 8 > len(self._block) and not self._fill(8):
            return b""
        order = self._order
        kind = order.u32(self._block, self._at)
        size = order.u16(self._block, self._at + 6)
        if kind >= _SIMPLEPERF:
            size |= order.u16(self._block, self._at + 4) << 16
        if size < 8 or size > MAX_RECORD_SIZE or kind == 0 or kind > _LAST_TYPE:
            if self._fill(len(_STATUS_TEXT)) and self._block.startswith(_STATUS_TEXT):
                self._block = b""
                return b""
            raise MalformedInput(f"it has type {kind} and size {size}")
        if self.heads_only and kind == SAMPLE and size >= _LARGE_SAMPLE:
            head = self._head(size)
            if head:
                self.kind = kind
                return head
        if self._at + size > len(self._block) and not self._fill(size):
            return b""
        record = self._block[self._at : self._at + size]
        self._at += size
        self.kind = kind
        if kind == TRACING_DATA:  # These two are followed by a payload that their size leaves out.
            self._to_skip = order.u32(record, 8)
        elif kind == AUXTRACE:
            self._to_skip = order.u64(record, 8)
        return record

    def inside_record(self) -> bool:
        """Returns whether the stream, having ended, did so in the middle of a record."""
        return self._to_skip > 0 or self._at < len(self._block)

    def _fill(self, size: int) -> bool:
        """Starts a block at the current position. Returns whether it has `size` bytes."""
        raise NotImplementedError

    def _head(self, size: int) -> bytes:
        """Returns the start of the record and passes over the rest, or nothing if that cannot be done."""
        return b""

    def _skip(self) -> bool:
        while self._to_skip:
            if self._at == len(self._block) and not self._fill(1):
                return False
            step = min(self._to_skip, len(self._block) - self._at)
            self._at += step
            self._to_skip -= step
        return True


class StreamRecords(Records):
    def __init__(self, read: Callable[[int], bytes], order: Order, offset: int) -> None:
        super().__init__(order, offset)
        self._read = read  # Returns at most so many bytes, and none when it has no more.

    def _fill(self, size: int) -> bool:
        parts = [self._block[self._at :]]
        held = len(parts[0])
        while held < size:
            more = self._read(_BLOCK_SIZE)
            if not more:
                break
            parts.append(more)
            held += len(more)
        self._block_offset += self._at
        self._block = b"".join(parts)
        self._at = 0
        return held >= size


class FileRecords(Records):
    """Reads the start of a straddling record again, which costs less than joining two blocks."""

    def __init__(self, file: Blob, order: Order, start: int, end: int) -> None:
        super().__init__(order, start)
        self._file = file
        self._end = end
        self._next_block = _BLOCK_SIZE

    def _head(self, size: int) -> bytes:
        self._next_block = _SAMPLE_HEAD
        if self.offset + size > self._end or (
            self._at + _SAMPLE_HEAD > len(self._block) and not self._fill(_SAMPLE_HEAD)
        ):
            return b""
        head = self._block[self._at : self._at + _SAMPLE_HEAD]
        self._at += size
        return head

    def _fill(self, size: int) -> bool:
        self._block_offset += self._at
        self._at = 0
        wanted = min(max(size, self._next_block), self._end - self._block_offset)
        self._next_block = min(2 * self._next_block, _BLOCK_SIZE)
        self._block = self._file.read(self._block_offset, wanted)
        return wanted >= size


class Inflater:
    """Unpacks compressed records.

    The payloads of one file's compressed records form one zstd stream, which perf never finishes.
    """

    def __init__(self, order: Order) -> None:
        from unwind_audit.zstd import zstd

        self._order = order
        self._zstd: Any = zstd
        self._decoder: Any = self._zstd.ZstdDecompressor()
        self._input = b""
        self._allowance = _FREE_EXPANSION
        self._was_full = False
        self.records = StreamRecords(self._read, order, 0)  # They can straddle payloads.

    def is_cut_short(self) -> bool:
        """Returns whether the stream ended inside a record.

        After a full record, perf itself leaves the last few samples in its compressor.
        """
        return self.records.inside_record() and not self._was_full

    def feed(self, kind: int, record: bytes) -> None:
        self._was_full = len(record) >= _FULL_RECORD
        if kind == COMPRESSED:
            self._input = record[8:]
        else:
            size = self._order.u64(record, 8)
            if 16 + size > len(record):
                raise MalformedInput(f"it claims {size} compressed bytes, but has {len(record) - 16}")
            self._input = record[16 : 16 + size]
        self._allowance += MAX_EXPANSION * len(self._input)

    def _read(self, size: int) -> bytes:
        while True:
            if self._decoder.eof:
                self._input = self._decoder.unused_data + self._input
                self._decoder = self._zstd.ZstdDecompressor()
            try:
                data: bytes = self._decoder.decompress(self._input, size)
            except self._zstd.ZstdError as error:
                raise MalformedInput(f"it does not decompress: {error}") from error
            self._input = b""
            self._allowance -= len(data)
            if self._allowance < 0:
                raise LimitExceeded(f"it expands more than {MAX_EXPANSION:,} times")
            if data or not self._decoder.eof:
                return data
