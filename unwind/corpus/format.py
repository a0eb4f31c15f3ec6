"""Defines the binary parts of a corpus: its header, its checked and compressed blocks, and its samples."""

import struct
import zlib
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import BinaryIO, Final

from unwind_audit.errors import LimitExceeded, MalformedInput, OutputError, UnreadableInput
from unwind_audit.text import decode_name
from unwind_audit.unwind.architecture import architectures
from unwind_audit.unwind.perf.sample import AddressSpace, Sample
from unwind_audit.zstd import zstd

MAGIC: Final = b"\x89UAC\r\n\x1a\n"
SUFFIX: Final = ".uac"
VERSION: Final = 1
MAX_BLOCK_SIZE: Final = 32 << 20  # Compressed or not.
_BLOCK_SIZE: Final = 8 << 20
_LEVEL: Final = 12
_HEADER: Final = struct.Struct("<8sI")  # magic, version
_BLOCK: Final = struct.Struct("<II")  # size, checksum
_RECORD: Final = struct.Struct("<BI")  # kind, size
_DAMAGE_HINT: Final = "copy the corpus again, or pack the recording again"


class RecordKind(IntEnum):
    INFO = 1
    MODULE = 2
    FUNCTION = 3
    LABEL = 4
    PLACE = 5
    SPACE = 6
    FORGET = 7
    SAMPLE = 8
    END = 9
    EVENT = 10
    NAME = 11
    HIDDEN = 20


def damaged(what: str) -> MalformedInput:
    return MalformedInput(f"the corpus is damaged: {what}", _DAMAGE_HINT)


class RecordWriter:
    def __init__(self, out: BinaryIO) -> None:
        self._out = out
        self._block = bytearray()
        header = _HEADER.pack(MAGIC, VERSION)
        self._checksum = zlib.crc32(header)
        self._write(header)

    def add(self, kind: RecordKind, payload: bytes) -> None:
        if len(payload) > MAX_BLOCK_SIZE - 2 * _BLOCK_SIZE:
            raise LimitExceeded(
                f"a {kind.name.lower()} record of {len(payload):,} bytes is too large to pack"
            )
        self._block += _RECORD.pack(kind, len(payload))
        self._block += payload
        if len(self._block) >= _BLOCK_SIZE or kind is RecordKind.END:
            data = zstd.compress(self._block, _LEVEL)
            self._checksum = zlib.crc32(data, self._checksum)
            self._write(_BLOCK.pack(len(data), self._checksum) + data)
            self._block.clear()

    def _write(self, data: bytes) -> None:
        try:
            self._out.write(data)
        except OSError as error:
            raise OutputError(f"cannot write the corpus: {error.strerror or error}") from error


def read_records(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Yields each record's kind and payload, up to the end record. A block is checked before it is used."""
    header = _read(file, _HEADER.size)
    if not header.startswith(MAGIC):
        raise MalformedInput("not a corpus")
    version = _HEADER.unpack(_whole(header, _HEADER.size))[1]
    if version != VERSION:
        raise MalformedInput(
            f"the corpus has format version {version}, and this program reads version {VERSION}",
            "upgrade unwind-audit",
        )
    checksum = zlib.crc32(header)
    while True:
        size, expected = _BLOCK.unpack(_whole(_read(file, _BLOCK.size), _BLOCK.size))
        if size > MAX_BLOCK_SIZE:
            raise _too_large()
        data = _whole(_read(file, size), size)
        checksum = zlib.crc32(data, checksum)
        if checksum != expected:
            raise damaged("a block does not match its checksum")
        for kind, payload in _records_of(_expand(data)):
            if kind == RecordKind.END:
                if _read(file, 1):
                    raise damaged("there is more after its end")
                return
            yield kind, payload


def _records_of(block: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at + _RECORD.size <= len(block):
        kind, size = _RECORD.unpack_from(block, at)
        at += _RECORD.size + size
        if at > len(block):
            break
        yield kind, block[at - size : at]
    if at != len(block):
        raise damaged("a block ends inside a record")


def _expand(data: bytes) -> bytes:
    frame = zstd.ZstdDecompressor()
    try:
        block = frame.decompress(data, MAX_BLOCK_SIZE + 1)
    except zstd.ZstdError as error:
        raise damaged(f"a block does not decompress: {error}") from error
    if len(block) > MAX_BLOCK_SIZE:
        raise _too_large()
    if not frame.eof or frame.unused_data:
        raise damaged("a block is not one zstd frame")
    return block


def _too_large() -> LimitExceeded:
    return LimitExceeded(f"a block of the corpus is over the limit of {MAX_BLOCK_SIZE:,} bytes", _DAMAGE_HINT)


def _read(file: BinaryIO, size: int) -> bytes:
    data = b""
    try:
        while len(data) < size and (more := file.read(size - len(data))):  # A pipe gives what it has.
            data += more
    except OSError as error:
        raise UnreadableInput(error.strerror or str(error)) from error
    return data


def _whole(data: bytes, size: int) -> bytes:
    if len(data) < size:
        raise damaged("it ends too soon")
    return data


# pid, tid, time, ip, register mask, dump size, limit of user entries, flags; then the lengths of what
# follows: architecture, command name, stack, kernel chain and user chain.
_HEAD: Final = struct.Struct("<qqQQQQqB5I")
_PERIOD: Final = struct.Struct("<Q")
_IN_KERNEL, _DEFERRED, _HAS_USER_CHAIN = 1, 2, 4
_ARCHITECTURES: Final = {arch.name.encode(): arch for arch in architectures()}


def encode_sample(sample: Sample) -> bytes:
    arch = sample.arch.name.encode() if sample.arch else b""
    comm = sample.comm.encode("utf-8", "surrogatepass")
    user_chain = sample.user_chain or []
    flags = _IN_KERNEL * sample.in_kernel | _DEFERRED * sample.deferred
    flags |= _HAS_USER_CHAIN * (sample.user_chain is not None)
    head = _HEAD.pack(
        *(sample.pid, sample.tid, sample.time, sample.ip, sample.register_mask),
        *(sample.dump_size, sample.max_user_entries, flags),
        *(len(arch), len(comm), len(sample.stack), len(sample.kernel_chain), len(user_chain)),
    )
    entries = sample.kernel_chain + user_chain
    return b"".join(
        (head, arch, comm, sample.stack, struct.pack(f"<{len(entries)}Q", *entries), sample.registers)
    )


def decode_sample(payload: bytes, space_of: Callable[[int], AddressSpace]) -> Sample:
    if len(payload) < _HEAD.size:
        raise damaged("a sample is too short")
    pid, tid, time, ip, mask, dump_size, limit, flags, *lengths = _HEAD.unpack_from(payload)
    arch_size, comm_size, stack_size, kernel_count, user_count = lengths
    comm_at = _HEAD.size + arch_size
    stack_at = comm_at + comm_size
    chains_at = stack_at + stack_size
    registers_at = chains_at + 8 * (kernel_count + user_count)
    if registers_at + 8 * mask.bit_count() != len(payload) or limit > 0xFFFF:
        raise damaged("the sizes in a sample do not add up")
    sample = Sample(pid, tid, time, space_of(pid))
    try:
        sample.comm = payload[comm_at:stack_at].decode("utf-8", "surrogatepass")
    except UnicodeDecodeError as error:
        raise damaged("a sample's command name is not UTF-8") from error
    sample.arch = _ARCHITECTURES.get(payload[_HEAD.size : comm_at])
    sample.ip, sample.dump_size, sample.max_user_entries = ip, dump_size, limit
    sample.in_kernel, sample.deferred = bool(flags & _IN_KERNEL), bool(flags & _DEFERRED)
    sample.register_mask, sample.registers = mask, payload[registers_at:]
    sample.stack = payload[stack_at:chains_at]
    entries = list(struct.unpack_from(f"<{kernel_count + user_count}Q", payload, chains_at))
    sample.kernel_chain = entries[:kernel_count]
    sample.user_chain = entries[kernel_count:] if flags & _HAS_USER_CHAIN else None
    return sample


def encode_event(name: str, period: int) -> bytes:
    return _PERIOD.pack(period) + name.encode()


def decode_event(payload: bytes) -> tuple[str, int]:
    if len(payload) < _PERIOD.size:
        raise damaged("an event is too short")
    return decode_name(payload[_PERIOD.size :]), _PERIOD.unpack_from(payload)[0] or 1
