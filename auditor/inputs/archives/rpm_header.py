"""Reads the headers of an RPM. rpmfile names the tags, and decodes the values that are asked for."""

import struct
from enum import IntEnum

from rpmfile.headers import extract_data, tags

from unwind_audit.auditor.inputs.archives.stream import Stream, damaged
from unwind_audit.errors import LimitExceeded
from unwind_audit.text import decode_name

MAX_HEADER_TAGS = 0xFFFF  # Both as in rpm itself.
MAX_HEADER_SIZE = 256 << 20

GHOST = 1 << 6  # A file flag: listed in the header, absent from the payload.

_MAGIC = b"\x8e\xad\xe8\x01\0\0\0\0"
ENTRY = struct.Struct(">IIiI")  # Tag, type, offset into the store, count.


class Type(IntEnum):
    CHAR = 1
    INT16 = 3
    INT32 = 4
    INT64 = 5
    STRING = 6
    BINARY = 7
    STRINGS = 8


Tag = str | int  # A name in TAGS, or the number of a tag of the signature header.
# rpmfile knows the epoch by its old name only, and does not know the tags that v6 added.
TAGS: dict[str, int] = tags | {"epoch": tags["serial"], "payloadsize": 5112, "payloadsizealt": 5113}
TAGS |= {"filemimeindex": 5115, "mimedict": 5116, "filestates": 1029}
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

    @classmethod
    def from_database(cls, data: bytes) -> "Header":
        """Reads a header as rpm's database keeps it, without the magic number."""
        return cls(Stream([_MAGIC, data]), "a header")

    def is_installed(self, index: int) -> bool:
        """Tells whether rpm wrote this file. Of two architectures' copies of one path, it writes one."""
        if "filestates" not in self:
            return True
        _, offset, _ = self._entry("filestates", Type.CHAR)
        return self.store[offset + index] == 0

    def __contains__(self, tag: Tag) -> bool:
        return _number(tag) in self.entries

    def text(self, tag: Tag) -> str:
        """Returns the tag's first string, or an empty one if the tag is absent."""
        values = self.strings(tag)
        return decode_name(values[0]) if values else ""

    def strings(self, tag: Tag) -> list[bytes]:
        if tag not in self:
            return []
        kind, offset, count = self._entry(tag, Type.STRING, Type.STRINGS)
        values: list[bytes] = extract_data(Type.STRINGS, offset, count, self.store)
        if len(values) != count or (kind == Type.STRING and count != 1):
            raise damaged(f"tag {tag} of {self.place} ends past the header")
        return values

    def number(self, tag: Tag) -> int | None:
        values = self.numbers(tag)
        return values[0] if values else None

    def numbers(self, tag: Tag) -> tuple[int, ...]:
        if tag not in self:
            return ()
        kind, offset, count = self._entry(tag, *WIDTHS)
        if kind == Type.INT64:  # Which rpmfile does not know.
            return struct.unpack_from(f">{count}Q", self.store, offset)
        values: int | tuple[int, ...] = extract_data(kind, offset, count, self.store)
        return (values,) if isinstance(values, int) else values

    def binary(self, tag: Tag) -> bytes:
        if tag not in self:
            return b""
        _, offset, count = self._entry(tag, Type.BINARY)
        return self.store[offset : offset + count]

    def _entry(self, tag: Tag, *kinds: int) -> tuple[int, int, int]:
        _, kind, offset, count = self.entries[_number(tag)]
        if kind not in kinds:
            raise damaged(f"tag {tag} of {self.place} has the wrong type")
        if offset < 0 or offset + count * WIDTHS.get(kind, 1) > len(self.store):
            raise damaged(f"tag {tag} of {self.place} ends past the header")
        return kind, offset, count


def _number(tag: Tag) -> int:
    return TAGS[tag] if isinstance(tag, str) else tag
