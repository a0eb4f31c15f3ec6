"""Reads the words and variable-length numbers that code and tables are made of, without making objects."""

# Hot: compiled by mypyc.

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from unwind_audit.errors import MalformedInput

if TYPE_CHECKING:
    from mypy_extensions import i64


_LARGEST_OFFSET: Final = 1 << 60


def word32(data: bytes, at: i64, big_endian: bool) -> i64:
    if not 0 <= at < _LARGEST_OFFSET:  # Compiled, this spares each byte a test for a negative index.
        raise IndexError
    first: i64 = data[at]
    second: i64 = data[at + 1]
    third: i64 = data[at + 2]
    fourth: i64 = data[at + 3]
    if big_endian:
        return first << 24 | second << 16 | third << 8 | fourth
    return fourth << 24 | third << 16 | second << 8 | first


def word_at(data: bytes, at: i64, size: i64, big_endian: bool) -> int:
    """Returns the unsigned number of 4 or 8 bytes at `at`."""
    if size == 4:
        return word32(data, at, big_endian)
    if not big_endian and 0 <= at < _LARGEST_OFFSET:
        value: i64 = data[at + 7]
        if value < 0x40:  # It fits in a machine integer, as every address of a program does.
            value = ((value << 8 | data[at + 6]) << 8 | data[at + 5]) << 8 | data[at + 4]
            return (((value << 8 | data[at + 3]) << 8 | data[at + 2]) << 8 | data[at + 1]) << 8 | data[at]
    first: int = word32(data, at, big_endian)
    second: int = word32(data, at + 4, big_endian)
    return first << 32 | second if big_endian else second << 32 | first


def signed(value: int, bits: int) -> int:
    """Returns the low `bits` of `value`, in two's complement."""
    if bits == 64 and -(1 << 60) < value < 1 << 60:  # Compiled, the mask below would be an object.
        return value
    sign = 1 << bits - 1
    return ((value & ((sign << 1) - 1)) ^ sign) - sign


def little_word(code: bytes, at: int) -> int:
    return word32(code, at, False)


def big_word(code: bytes, at: int) -> int:
    return word32(code, at, True)


PE_OMIT: Final = 0xFF
_PE_PCREL: Final = 0x10
_PE_DATAREL: Final = 0x30
_PE_ALIGNED: Final = 0x50
_PE_SIGNED: Final = 0x08
_MAX_LEB_BITS: Final = 140  # Assemblers pad, so allow twice what 64 bits need.


class Reader:
    """Reads from a position in a section. It never reads past `end`."""

    def __init__(self, name: str, data: bytes, vaddr: int, word_size: int, big_endian: bool) -> None:
        self.name = name
        self.data = data
        self.vaddr = vaddr
        self.word_size = word_size
        self.big_endian = big_endian
        self.at = 0
        self.end = len(data)

    def error(self, what: str) -> MalformedInput:
        return MalformedInput(f"{self.name}+{self.at:#x}: {what}")

    def skip(self, size: int) -> int:
        """Steps over `size` bytes, and returns where they start."""
        at = self.at
        if at + size > self.end:
            raise self.error("the record ends too soon")
        self.at = at + size
        return at

    def byte(self) -> int:
        at = self.at
        if at >= self.end:
            raise self.error("the record ends too soon")
        self.at = at + 1
        return self.data[at]

    def unsigned(self, size: int) -> int:
        at = self.skip(size)
        if size == 4:
            return word32(self.data, at, self.big_endian)
        if size == 1:
            return self.data[at]
        if size == 2:
            first, second = self.data[at], self.data[at + 1]
            return first << 8 | second if self.big_endian else second << 8 | first
        return int.from_bytes(self.data[at : at + size], "big" if self.big_endian else "little")

    def uleb(self) -> int:
        byte = self.byte()
        if byte < 0x80:
            return byte
        value = byte & 0x7F
        shift = 7
        while byte & 0x80:
            if shift > _MAX_LEB_BITS:
                raise self.error("a LEB128 number is too long")
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            shift += 7
        return value

    def sleb(self) -> int:
        start = self.at
        value = self.uleb()
        return value - (1 << 7 * (self.at - start)) if self.data[self.at - 1] & 0x40 else value

    def number(self, encoding: int) -> int:
        """Reads a value in the format of a DW_EH_PE_* encoding, relative to nothing."""
        form = encoding & 7
        if form == 1:
            return self.sleb() if encoding & _PE_SIGNED else self.uleb()
        if form > 4:
            raise self.error(f"unknown pointer encoding {encoding:#x}")
        size = 1 << form - 1 if form else self.word_size
        value = self.unsigned(size)
        return value - (1 << 8 * size) if encoding & _PE_SIGNED and value >> 8 * size - 1 else value

    def pointer(self, encoding: int) -> int:
        """Reads an address. Data-relative means from the section's start, as it does in .eh_frame_hdr."""
        relative = encoding & 0x70
        if relative == _PE_ALIGNED:
            self.skip(-(self.vaddr + self.at) % self.word_size)
        base = self.vaddr + self.at if relative == _PE_PCREL else self.vaddr if relative == _PE_DATAREL else 0
        value = base + self.number(encoding)
        if value < 0 or value > 0xFFFFFFFF:
            value &= (1 << 8 * self.word_size) - 1
        return value
