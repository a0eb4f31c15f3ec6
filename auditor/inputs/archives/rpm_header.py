"""The two headers of an RPM. Values are decoded by rpmfile, and only those that are asked for."""

import struct
from enum import IntEnum

from rpmfile.headers import extract_data

from unwind_audit.auditor.inputs.archives.stream import Stream, damaged
from unwind_audit.errors import LimitExceeded
from unwind_audit.text import decode_name

MAX_HEADER_TAGS = 0xFFFF  # Both as in rpm itself.
MAX_HEADER_SIZE = 256 << 20

_MAGIC = b"\x8e\xad\xe8\x01\0\0\0\0"
ENTRY = struct.Struct(">IIiI")  # Tag, type, offset into the store, count.


class Type(IntEnum):
    INT16 = 3
    INT32 = 4
    INT64 = 5
    STRING = 6
    BINARY = 7
    STRINGS = 8


class Tag(IntEnum):
    NAME = 1000
    VERSION = 1001
    RELEASE = 1002
    EPOCH = 1003
    ARCH = 1022
    FILE_SIZES = 1028
    FILE_MODES = 1030
    FILE_FLAGS = 1037
    SOURCE_RPM = 1044
    PROVIDES = 1047
    REQUIRES = 1049
    FILE_DEVICES = 1095
    FILE_INODES = 1096
    SOURCE_PACKAGE = 1106
    DIRECTORY_INDEXES = 1116
    BASE_NAMES = 1117
    DIRECTORY_NAMES = 1118
    OPTFLAGS = 1122
    LONG_FILE_SIZES = 5008
    PAYLOAD_DIGEST = 5092
    PAYLOAD_DIGEST_ALGORITHM = 5093
    PAYLOAD_SIZE = 5112
    EXPANDED_PAYLOAD_SIZE = 5113


WIDTHS: dict[int, int] = {Type.INT16: 2, Type.INT32: 4, Type.INT64: 8}


class Header:
    def __init__(self, stream: Stream, place: str) -> None:
        self.place = place
        intro = stream.read(16, place)
        if not intro.startswith(_MAGIC):
            raise damaged(f"{place} lacks its magic number")
        count, size = struct.unpack_from(">II", intro, 8)
        if count > MAX_HEADER_TAGS or size > MAX_HEADER_SIZE:
            raise LimitExceeded(
                f"{place} claims {count:,} tags in {size:,} bytes; "
                f"the limits are {MAX_HEADER_TAGS:,} and {MAX_HEADER_SIZE:,}"
            )
        index = stream.read(ENTRY.size * count, place)
        self.store = stream.read(size, place)
        self.parts = (intro, index, self.store)  # What a digest of the header covers.
        self.size = len(intro) + len(index) + size
        self.count = count
        self.entries = {entry[0]: entry for entry in ENTRY.iter_unpack(index)}

    def __contains__(self, tag: int) -> bool:
        return tag in self.entries

    def text(self, tag: int) -> str:
        """Empty if the tag is absent."""
        values = self.strings(tag)
        return decode_name(values[0]) if values else ""

    def strings(self, tag: int) -> list[bytes]:
        if tag not in self.entries:
            return []
        _, kind, offset, count = self._entry(tag, Type.STRING, Type.STRINGS)
        values: list[bytes] = extract_data(Type.STRINGS, offset, count, self.store)
        if len(values) != count or (kind == Type.STRING and count != 1):
            raise damaged(f"tag {tag} of {self.place} ends past the header")
        return values

    def number(self, tag: int) -> int | None:
        values = self.numbers(tag)
        return values[0] if values else None

    def numbers(self, tag: int) -> tuple[int, ...]:
        if tag not in self.entries:
            return ()
        _, kind, offset, count = self._entry(tag, *WIDTHS)
        if kind == Type.INT64:  # Which rpmfile does not know.
            return struct.unpack_from(f">{count}Q", self.store, offset)
        values: int | tuple[int, ...] = extract_data(kind, offset, count, self.store)
        return (values,) if isinstance(values, int) else values

    def binary(self, tag: int) -> bytes:
        if tag not in self.entries:
            return b""
        _, _, offset, count = self._entry(tag, Type.BINARY)
        return self.store[offset : offset + count]

    def _entry(self, tag: int, *kinds: int) -> tuple[int, int, int, int]:
        _, kind, offset, count = self.entries[tag]
        if kind not in kinds:
            raise damaged(f"tag {tag} of {self.place} has the wrong type")
        if offset < 0 or offset + count * WIDTHS.get(kind, 1) > len(self.store):
            raise damaged(f"tag {tag} of {self.place} ends past the header")
        return tag, kind, offset, count
