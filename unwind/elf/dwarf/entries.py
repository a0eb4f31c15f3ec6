"""Reads the encoding of .debug_info: unit headers, abbreviations and attribute forms, of DWARF 2 to 5."""

# Hot: compiled by mypyc.

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Final

from unwind_audit.errors import LimitExceeded, MalformedInput
from unwind_audit.unwind.elf.blob import Blob, BytesBlob
from unwind_audit.unwind.elf.words import word_at

if TYPE_CHECKING:
    from mypy_extensions import i64

MAX_UNITS: Final = 1 << 20
MAX_ABBREVIATION_BYTES: Final = 192 << 20
MAX_STRING: Final = 1 << 17  # A producer can hold a whole command line.
MAX_ATTRIBUTES: Final = 256  # Of one entry.

DW_FORM_addr: Final = 0x01
DW_FORM_string: Final = 0x08
DW_FORM_strp: Final = 0x0E
DW_FORM_ref_addr: Final = 0x10
DW_FORM_indirect: Final = 0x16
DW_FORM_line_strp: Final = 0x1F
DW_FORM_implicit_const: Final = 0x21
DW_FORM_rnglistx: Final = 0x23
FORMS_STRX: Final = frozenset({0x1A, 0x25, 0x26, 0x27, 0x28})
FORMS_ADDRX: Final = frozenset({0x1B, 0x29, 0x2A, 0x2B, 0x2C})
FORMS_SHARED_STRING: Final = frozenset({0x1D, 0x1F21})  # DW_FORM_strp_sup, DW_FORM_GNU_strp_alt
FORMS_UNIT_REFERENCE: Final = frozenset({0x11, 0x12, 0x13, 0x14, 0x15})

_FIXED_SIZES: Final = {
    **{0x0B: 1, 0x05: 2, 0x06: 4, 0x07: 8, 0x1E: 16},  # dataN
    **{0x11: 1, 0x12: 2, 0x13: 4, 0x14: 8, 0x20: 8, 0x1C: 4, 0x24: 8},  # refN, ref_sig8, ref_supN
    **{0x25: 1, 0x26: 2, 0x27: 3, 0x28: 4, 0x29: 1, 0x2A: 2, 0x2B: 3, 0x2C: 4},  # strxN, addrxN
    **{0x0C: 1, 0x19: 0},  # flag, flag_present
}
_OFFSET_SIZED: Final = frozenset({DW_FORM_strp, DW_FORM_line_strp, 0x17, 0x1F20, *FORMS_SHARED_STRING})
_LEB128: Final = frozenset({0x0D, 0x0F, 0x15, 0x1A, 0x1B, 0x22, DW_FORM_rnglistx, 0x1F01, 0x1F02})
_BLOCKS: Final = {0x0A: 1, 0x03: 2, 0x04: 4, 0x09: 0, 0x18: 0}  # The size of the length; 0 for LEB128.

_DW_UT_compile: Final = 1
_DW_UT_skeleton: Final = 4
_WINDOW: Final = 512
_MAX_NUMBER_BYTES: Final = 10  # Of a LEB128 number in an abbreviation.

Value = int | bytes
Attributes = dict[int, tuple[int, Value]]  # The form and the value, by DW_AT_ number.


class Cursor:
    """Reads forward through a section, a small window at a time."""

    def __init__(self, blob: Blob, name: str, at: int, big_endian: bool) -> None:
        self.at = at
        self.size = blob.size
        self._blob = blob
        self._name = name
        self._big_endian = big_endian
        self._window = blob.in_memory()
        self._window_at = 0

    def error(self, what: str) -> MalformedInput:
        return MalformedInput(f"{self._name}+{self.at:#x}: {what}")

    def take(self, size: int) -> bytes:
        start = self._step_over(size)
        return self._window[start : start + size]

    def byte(self) -> int:
        start = self._step_over(1)
        return self._window[start]

    def unsigned(self, size: int) -> int:
        if size == 1:
            return self.byte()
        if size in (4, 8):
            start = self._step_over(size)
            return word_at(self._window, start, size, self._big_endian)
        return int.from_bytes(self.take(size), "big" if self._big_endian else "little")

    def _step_over(self, size: int) -> int:
        """Moves past `size` bytes, and returns where they start in the window."""
        start = self.at - self._window_at
        if start < 0 or start + size > len(self._window):
            left = self.size - self.at
            if size > left:
                raise self.error("the section ends too soon")
            self._window = self._blob.read(self.at, min(left, max(size, _WINDOW)))
            self._window_at, start = self.at, 0
        self.at += size
        return start

    def leb128(self) -> int:
        value = 0
        for shift in range(0, 133, 7):  # Constants can have 128 bits.
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise self.error("a number does not end")

    def string(self) -> bytes:
        start, text = self.at, b""
        skip = start - self._window_at
        end = self._window.find(b"\0", skip, skip + MAX_STRING) if 0 <= skip < len(self._window) else -1
        if end >= 0:
            self.at = start + end - skip + 1
            return self._window[skip:end]
        while len(text) <= MAX_STRING:
            text += self.take(max(1, min(128 + len(text), self.size - self.at)))
            if (end := text.find(b"\0")) >= 0:
                self.at = start + end + 1
                return text[:end]
        raise LimitExceeded(f"{self._name}+{start:#x}: a string is longer than {MAX_STRING:,} bytes")


class UnitHeader:
    def __init__(self, offset: int, end: int, offset_size: int, version: int) -> None:
        self.offset = offset
        self.end = end
        self.offset_size = offset_size
        self.version = version
        self.address_size = 0
        self.abbreviations = 0  # The offset of its table.
        self.first_entry = 0


class Abbreviation:
    def __init__(self, tag: int, specifications: list[tuple[int, int, int]]) -> None:
        self.tag = tag
        self.specifications = specifications  # Attribute, form, and the value of an implicit one.


def headers(cursor: Cursor) -> Iterator[UnitHeader]:
    """Yields the headers of the units that can be compile units. The caller may move `cursor` meanwhile."""
    for _ in range(MAX_UNITS + 1):
        offset = cursor.at
        if offset >= cursor.size:
            return
        length, offset_size = cursor.unsigned(4), 4
        if length == 0xFFFFFFFF:
            length, offset_size = cursor.unsigned(8), 8
        end = cursor.at + length
        if end > cursor.size:
            raise cursor.error(f"the unit ends {end - cursor.size:,} bytes past the section")
        if length:
            header = UnitHeader(offset, end, offset_size, cursor.unsigned(2))
            if _read_header(cursor, header):
                yield header
        cursor.at = end
    raise LimitExceeded(f".debug_info has more than {MAX_UNITS:,} units")


def _read_header(cursor: Cursor, header: UnitHeader) -> bool:
    """Fills in the rest. False for a unit that is empty or of another kind."""
    if not 2 <= header.version <= 5:
        raise cursor.error(f"unknown DWARF version {header.version}")
    if header.version == 5:
        kind = cursor.unsigned(1)
        if kind not in (_DW_UT_compile, _DW_UT_skeleton):
            return False
        header.address_size = cursor.unsigned(1)
        header.abbreviations = cursor.unsigned(header.offset_size)
        cursor.at += 8 if kind == _DW_UT_skeleton else 0  # The id of its .dwo file.
    else:
        header.abbreviations = cursor.unsigned(header.offset_size)
        header.address_size = cursor.unsigned(1)
    if header.address_size not in (2, 4, 8):
        raise cursor.error(f"addresses of {header.address_size} bytes")
    header.first_entry = cursor.at
    return cursor.at < header.end


class Abbreviations:
    def __init__(self, section: Blob) -> None:
        if section.size > MAX_ABBREVIATION_BYTES:
            raise LimitExceeded(f".debug_abbrev is larger than {MAX_ABBREVIATION_BYTES:,} bytes")
        self._data = section.read(0, section.size)
        self._cursor = Cursor(BytesBlob(self._data), ".debug_abbrev", 0, False)
        self._found: dict[tuple[int, int], Abbreviation] = {}
        self._decoded: dict[bytes, Abbreviation] = {}
        self._budget = (16 << 20) + 256 * section.size  # Bytes to skip, against tables that overlap.

    def find(self, table: int, code: int) -> Abbreviation:
        found = self._found.get((table, code))
        if found is None:
            found = self._found[table, code] = self._search(table, code)
        return found

    def _search(self, table: int, code: int) -> Abbreviation:
        """Skips to the abbreviation. GCC orders a table by use, so a unit's own lies behind dozens."""
        data, cursor = self._data, self._cursor
        cursor.at = table
        while cursor.at < len(data) and data[cursor.at]:
            end = _abbreviation_end(data, cursor.at)
            if end < 0:
                break
            if cursor.leb128() == code:
                self._budget -= end - table
                if self._budget < 0:
                    raise LimitExceeded(".debug_abbrev: its tables overlap too much to be searched")
                encoded = data[cursor.at : end]
                if encoded not in self._decoded:
                    self._decoded[encoded] = _read_abbreviation(data, cursor, end)
                return self._decoded[encoded]
            cursor.at = end
        raise MalformedInput(f".debug_abbrev+{table:#x}: the table has no abbreviation {code}")


def _abbreviation_end(data: bytes, at: i64) -> int:
    """Returns the end of the abbreviation at `at`, or -1 if it is malformed, cut short or too long."""
    size: i64 = len(data)
    at = _after_number(data, _after_number(data, at))  # The code and the tag.
    if at >= size or data[at] > 1:  # Whether it has children.
        return -1
    at += 1
    left: i64 = MAX_ATTRIBUTES
    while left >= 0 and at <= size - 2:
        left -= 1
        first: i64 = data[at]
        second: i64 = data[at + 1]
        if not first | second:
            return at + 2
        if first | second < 0x80 and second != DW_FORM_implicit_const:  # Nearly every attribute.
            at += 2
            continue
        form = _after_number(data, at)
        at = _after_number(data, form)
        if form < size and data[form] == DW_FORM_implicit_const:
            at = _after_number(data, at)
    return -1


def _after_number(data: bytes, at: i64) -> i64:
    """Returns the end of the LEB128 number at `at`, or of `data` if the number is cut short or too long."""
    size: i64 = len(data)
    limit: i64 = at + _MAX_NUMBER_BYTES
    while at < size and at < limit:
        if data[at] < 0x80:
            return at + 1
        at += 1
    return size


def _read_abbreviation(data: bytes, cursor: Cursor, end: int) -> Abbreviation:
    abbreviation = Abbreviation(cursor.leb128(), [])
    cursor.at += 1
    while cursor.at < end - 2:
        attribute = cursor.leb128()
        is_implicit = data[cursor.at] == DW_FORM_implicit_const
        form = cursor.leb128()
        abbreviation.specifications.append((attribute, form, cursor.leb128() if is_implicit else 0))
    return abbreviation


def read_attributes(cursor: Cursor, header: UnitHeader, abbreviation: Abbreviation) -> Attributes:
    attributes: Attributes = {}
    for attribute, form, implicit in abbreviation.specifications:
        if form == DW_FORM_indirect:
            form = cursor.leb128()
        attributes[attribute] = (
            form,
            implicit if form == DW_FORM_implicit_const else read_value(cursor, header, form),
        )
    if cursor.at > header.end:
        raise cursor.error("an entry ends past its unit")
    return attributes


def read_value(cursor: Cursor, header: UnitHeader, form: int) -> Value:
    if form in _OFFSET_SIZED:
        return cursor.unsigned(header.offset_size)
    if form in _FIXED_SIZES:
        return cursor.unsigned(_FIXED_SIZES[form])
    if form == DW_FORM_addr:
        return cursor.unsigned(header.address_size)
    if form == DW_FORM_ref_addr:
        return cursor.unsigned(header.address_size if header.version == 2 else header.offset_size)
    if form in _LEB128:
        return cursor.leb128()
    if form == DW_FORM_string:
        return cursor.string()
    if form in _BLOCKS:  # Skipped: nothing that we want is a block.
        size = cursor.unsigned(_BLOCKS[form]) if _BLOCKS[form] else cursor.leb128()
        cursor.at += size
        return b""
    raise cursor.error(f"unknown attribute form {form:#x}")
