"""Finds the source file and line of an address. pyelftools decodes the line table of its unit."""

import io
import posixpath
from bisect import bisect_right
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from operator import itemgetter
from typing import Any, TypeVar

from unwind_audit.errors import Error, LimitExceeded
from unwind_audit.frozen import frozen
from unwind_audit.text import decode_name
from unwind_audit.unwind.elf.blob import Blob
from unwind_audit.unwind.elf.dwarf.entries import Cursor, read_value
from unwind_audit.unwind.elf.dwarf.sections import DebugSections
from unwind_audit.unwind.elf.dwarf.units import MAX_NAME, Dwarf, Unit
from unwind_audit.unwind.elf.file import ET_REL

# Bytes of .debug_line. pyelftools makes several objects of each row, which takes three bytes or so.
MAX_UNIT_TABLE = 1 << 20
MAX_FILE_TABLES = 8 << 20

# What the first entry of a unit and its line table can refer to, and the rest that DWARFInfo asks about.
_NEEDED = ("info", "abbrev", "str", "str_offsets", "addr", "rnglists", "line", "line_str")
_UNNEEDED = ("aranges", "frame", "loc", "loclists", "ranges", "pubtypes", "pubnames", "sup", "types")

_T = TypeVar("_T")


@frozen
class SourceLine:
    file: str  # As the compiler recorded it.
    line: int


class LineFinder:
    """A line is a convenience: DWARF that is absent, damaged or too large gives None, never an error."""

    def __init__(self, sections: DebugSections) -> None:
        self._sections = sections
        self._tables: dict[Unit, list[tuple[int, int, SourceLine]]] = {}
        self._budget = MAX_FILE_TABLES

    def line_at(self, vaddr: int) -> SourceLine | None:
        unit = covering(self._units, vaddr)
        if unit is None:
            return None
        if unit not in self._tables:
            self._tables[unit] = []
            with suppress(Exception):  # pyelftools raises all kinds on bad input.
                self._tables[unit] = self._table(unit)
        return covering(self._tables[unit], vaddr)

    @cached_property
    def _units(self) -> list[tuple[int, int, Unit]]:
        if self._sections.elf.type != ET_REL:  # Whose DWARF is not yet relocated.
            with suppress(Error):
                return unit_ranges(Dwarf(self._sections))
        return []

    def _table(self, unit: Unit) -> list[tuple[int, int, SourceLine]]:
        dwarf = dwarf_info(self._sections)  # Anew for each unit, since it keeps all that it has decoded.
        parsed = dwarf.get_CU_at(unit.header.offset)
        self._admit(unit, parsed.get_top_DIE().attributes["DW_AT_stmt_list"].value)
        program = dwarf.line_program_for_CU(parsed)
        rows = [entry.state for entry in program.get_entries() if entry.state]
        files = _files(program, unit)
        table = []
        start = None  # Of the sequence. Linkers move that of discarded code to 0.
        for row, following in pairwise(rows):
            start = row.address if start is None else start
            if row.end_sequence:
                start = None
            elif start and row.line > 0 and row.address < following.address and row.file in files:
                table.append((row.address, following.address, SourceLine(files[row.file], row.line)))
        return sorted(table, key=itemgetter(0, 1))

    def _admit(self, unit: Unit, offset: int) -> None:
        """pyelftools believes every size and count in a table's header, so they are checked first."""
        cursor = Cursor(self._sections[".debug_line"], ".debug_line", offset, self._sections.elf.big_endian)
        offset_size = 4
        if (size := cursor.unsigned(4)) == 0xFFFFFFFF:  # The mark of 64-bit DWARF.
            offset_size, size = 8, cursor.unsigned(8)
        if offset_size != unit.header.offset_size:
            raise cursor.error("the table and its unit differ in the size of offsets")
        if size > min(MAX_UNIT_TABLE, self._budget):
            raise LimitExceeded(f"a line table holds {size:,} bytes")
        self._budget -= size
        if cursor.unsigned(2) < 5:
            return
        cursor.take(2 + offset_size + 5)  # Up to opcode_base.
        cursor.take(max(0, cursor.unsigned(1) - 1))
        for _ in ("directories", "files"):
            forms = [(cursor.leb128(), cursor.leb128())[1] for _ in range(cursor.unsigned(1))]
            count = cursor.leb128()
            if count * max(1, len(forms)) > size:
                raise cursor.error(f"the table has no room for {count:,} names")
            for form in forms * count:
                read_value(cursor, unit.header, form)


def unit_ranges(dwarf: Dwarf) -> list[tuple[int, int, Unit]]:
    """Returns the start, the end and the unit of each piece of code, sorted for `covering`."""
    ranges = ((start, end, unit) for unit in dwarf.units for start, end in dwarf.ranges(unit))
    return sorted(ranges, key=itemgetter(0, 1))


def covering(ranges: list[tuple[int, int, _T]], vaddr: int) -> _T | None:
    """Returns the value of the range that holds `vaddr`, among sorted ranges."""
    index = bisect_right(ranges, vaddr, key=itemgetter(0)) - 1
    return ranges[index][2] if index >= 0 and vaddr < ranges[index][1] else None


def _files(program: Any, unit: Unit) -> dict[int, str]:
    """Returns the paths by their numbers. Before DWARF 5 these start at 1, and directory 0 is the unit's."""
    first = int(program["version"] < 5)
    directories = [""] * first + [decode_name(name[:MAX_NAME]) for name in program["include_directory"]]
    base = unit.directory if first else directories[0]
    directories[0] = ""
    return {
        number: posixpath.normpath(
            posixpath.join(base, directories[file.dir_index or 0], decode_name(file.name[:MAX_NAME]))
        )
        for number, file in enumerate(program["file_entry"], first)
    }


def dwarf_info(sections: DebugSections, *more: str) -> Any:
    """Opens the sections with pyelftools. Its ELFFile would read them all whole, and cannot expand zstd."""
    from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo  # Slow to import.

    given: dict[str, Any] = dict.fromkeys(f"debug_{name}_sec" for name in _UNNEEDED)
    for name in (*_NEEDED, *more):
        blob = sections[f".debug_{name}"]
        stream = io.BufferedReader(_BlobFile(blob))
        given[f"debug_{name}_sec"] = DebugSectionDescriptor(stream, name, None, blob.size, 0)
    config = DwarfConfig(not sections.elf.big_endian, "", sections.elf.word_size)
    return DWARFInfo(config, eh_frame_sec=None, gnu_debugaltlink_sec=None, **given)


class _BlobFile(io.RawIOBase):
    def __init__(self, blob: Blob) -> None:
        self._blob = blob
        self._at = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._blob.size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        size = min(len(buffer), self._blob.size - self._at)
        buffer[:size] = self._blob.read(self._at, size)
        self._at += size
        return size
