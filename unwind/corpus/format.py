"""The container of a corpus: a header, then checked and compressed blocks of typed records."""

import struct
import zlib
from collections.abc import Iterator
from enum import IntEnum
from typing import BinaryIO, Final

from unwind_audit.errors import LimitExceeded, MalformedInput, OutputError, UnreadableInput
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
    """Each record's kind and payload, up to the end record. A block is checked before any of it is used."""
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
