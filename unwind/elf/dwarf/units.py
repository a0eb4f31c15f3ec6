"""Reads the compile units of a file: who compiled what, and which unit an address belongs to.

pyelftools holds every debug section in memory before it reads a unit, so a 1 GB debug file costs a
worker more than 1 GB, and it decodes whole abbreviation tables to read one entry. We want only the
first entry of each unit, and read just that, through small windows.
"""

# Hot: compiled by mypyc.

import posixpath
import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from operator import itemgetter
from typing import Final

from unwind_audit.errors import LimitExceeded, MalformedInput
from unwind_audit.text import decode_name
from unwind_audit.unwind.elf.dwarf.entries import (
    FORMS_ADDRX,
    FORMS_SHARED_STRING,
    FORMS_STRX,
    FORMS_UNIT_REFERENCE,
    MAX_STRING,
    Abbreviations,
    Attributes,
    Cursor,
    DW_FORM_addr,
    DW_FORM_line_strp,
    DW_FORM_ref_addr,
    DW_FORM_rnglistx,
    DW_FORM_strp,
    UnitHeader,
    Value,
    headers,
    read_attributes,
)
from unwind_audit.unwind.elf.dwarf.producers import parse_producer
from unwind_audit.unwind.elf.dwarf.sections import DebugSections
from unwind_audit.unwind.elf.file import ET_REL, Elf

MAX_COMPILE_UNITS = 200_000
MAX_RANGE_ENTRIES = 1 << 22  # Of one file.
MAX_NAME = 1024  # Longer names of source files are cut.
MAX_PRODUCER_BYTES = 128 << 20  # Of the different producers of one file.

_UNIT_TAGS: Final = (0x11, 0x4A)  # DW_TAG_compile_unit, DW_TAG_skeleton_unit
_DW_TAG_subprogram: Final = 0x2E
_DW_AT_sibling: Final = 0x01
_DW_AT_name: Final = 0x03
_DW_AT_low_pc: Final = 0x11
_DW_AT_high_pc: Final = 0x12
_DW_AT_language: Final = 0x13
_DW_AT_comp_dir: Final = 0x1B
_DW_AT_producer: Final = 0x25
_DW_AT_abstract_origin: Final = 0x31
_DW_AT_ranges: Final = 0x55
_DW_AT_str_offsets_base: Final = 0x72
_DW_AT_addr_base: Final = 0x73
_DW_AT_rnglists_base: Final = 0x74
_DW_AT_dwo_name: Final = 0x76
_DW_AT_GNU_dwo_name: Final = 0x2130  # This and the next are split DWARF as an extension of version 4.
_DW_AT_GNU_addr_base: Final = 0x2133
_PLACE_ATTRIBUTES: Final = (
    _DW_AT_low_pc,
    _DW_AT_high_pc,
    _DW_AT_ranges,
    _DW_AT_addr_base,
    _DW_AT_rnglists_base,
)
# DW_LANG_Mips_Assembler, which every assembler uses, and DW_LANG_Assembly.
_ASSEMBLY_LANGUAGES: Final = (0x8001, 0x31)
_LTO_UNIT_NAME: Final = "<artificial>"

# Some compilers, such as OCaml's, leave the unit to the assembler, which calls it assembly.
_COMPILED_SUFFIXES = (".ml", ".mli", ".mll", ".mly", ".hs", ".pas", ".pp", ".c", ".cc", ".cpp", ".cxx")
# The directory that rpm's debugedit puts in front, any `../`, and the codegen unit that rustc appends.
_NOT_THE_NAME = re.compile(r"^/usr/src/debug/[^/]+/|^(\.\./)+|/@/.*")
# What the C library and the compiler link into every binary: crt files, libc_nonshared.a, and libgcc.a
# or LLVM's and Rust's counterparts of it.
_TOOLCHAIN_SOURCE = re.compile(
    r"/(csu|libgcc|compiler-rt|compiler.builtins[^/]*)/"
    r"|/(stdlib/at(_quick_)?exit|nptl/pthread_atfork|debug/stack_chk_fail_local)\.c$"
    r"|/io/([fl]?stat(at)?(64)?|mknod(at)?)\.c$"
)
_PRODUCER_MARKS = (b"GNU ", b"clang ")
_SEARCH_CHUNK = 4 << 20
_OBJECT_STRINGS_TRIED = 1000

Range = tuple[int, int]  # ELF addresses: the first, and the one after the last.


class Unit:
    """Holds a compile unit's first entry. A string is empty if it is in a dwz file that was not given."""

    def __init__(self, header: UnitHeader, attributes: Attributes) -> None:
        self.header = header
        self.attributes = attributes  # Those that place its code.
        self.name = ""
        self.directory = ""
        self.producer = ""
        self.shared_offset: int | None = None  # Of the producer in that dwz file.
        self.language = 0
        self.dwo_name = ""  # Set for a skeleton unit: the file that holds its split DWARF.

    @property
    def source(self) -> str:
        """Returns the path of its source file, from the top of the source tree where that is known."""
        name, directory = self.name or self.dwo_name, self.directory
        if not name or self.is_lto:
            return ""
        # Distributions map the tree's top to one of these. A name that begins with `./` is mapped already.
        if directory.startswith(("/usr/src/debug/", "./")) and not name.startswith("./"):
            name = posixpath.join(directory, name)
        elif len(directory) > 1:
            name = name.removeprefix(f"{directory}/")
        return _NOT_THE_NAME.sub("", posixpath.normpath(name))

    @property
    def is_toolchain(self) -> bool:
        """Says whether it is start-up or support code that the toolchain links into every binary."""
        path = f"/{self.directory}/{self.name}"
        return "-fbuilding-libgcc" in self.producer or bool(_TOOLCHAIN_SOURCE.search(path))

    @property
    def is_assembly(self) -> bool:
        return self.language in _ASSEMBLY_LANGUAGES and not self.name.endswith(_COMPILED_SUFFIXES)

    @property
    def is_lto(self) -> bool:
        """Says whether it holds the code that GCC made at link time, from units that have none themselves."""
        return self.name == _LTO_UNIT_NAME or self.producer.startswith("GNU GIMPLE")

    @property
    def has_code(self) -> bool:
        return _DW_AT_ranges in self.attributes or self.attributes.get(_DW_AT_high_pc, (0, 0))[1] != 0


class Dwarf:
    """Reads the compile units of a file. `shared` is the dwz file that `sections` refer to, if it is at
    hand.
    """

    def __init__(self, sections: DebugSections, shared: DebugSections | None = None) -> None:
        self._sections = sections
        self._shared = shared
        self._abbreviations = Abbreviations(sections[".debug_abbrev"])
        self._producers: dict[tuple[int, Value], str] = {}
        self._cursors: dict[str, Cursor] = {}
        self._producer_bytes = 0
        self._range_entries = 0
        self.units: list[Unit] = []
        for header in headers(self._cursor(".debug_info", 0)):
            if (unit := self._unit(header)) is not None:
                self.units.append(unit)
            if len(self.units) > MAX_COMPILE_UNITS:
                raise LimitExceeded(f".debug_info has more than {MAX_COMPILE_UNITS:,} compile units")

    def code_ranges(self) -> Iterator[tuple[int, int, Unit]]:
        """Yields where each unit's code lies. A function that LTO made is given to its source's unit."""
        for unit in self.units:
            if unit.is_lto:
                yield from self._lto_ranges(unit)
            else:
                yield from ((start, end, unit) for start, end in self.ranges(unit))

    def ranges(self, unit: Unit, attributes: Attributes | None = None) -> list[Range]:
        """Returns the addresses of a unit's code, or of the one entry that has these `attributes`."""
        attributes = attributes or unit.attributes
        found: list[Range] = []
        if _DW_AT_ranges in attributes:
            is_old = unit.header.version < 5
            found = list(
                self._old_range_list(unit, attributes) if is_old else self._range_list(unit, attributes)
            )
        elif _DW_AT_high_pc in attributes:
            start = self._address(unit, attributes, _DW_AT_low_pc)
            end = self._address(unit, attributes, _DW_AT_high_pc)
            form = attributes[_DW_AT_high_pc][0]
            found = [(start, end if form == DW_FORM_addr or form in FORMS_ADDRX else start + end)]
        # Linkers move the ranges of discarded code to 0, or to 1 where 0 would end the list.
        return [(start, end) for start, end in found if 1 < start < end]

    def _cursor(self, name: str, at: int) -> Cursor:
        """Returns the section's one cursor, moved to `at`. Its window may hold what is wanted already."""
        cursor = self._cursors.get(name)
        if cursor is None:
            cursor = self._cursors[name] = _cursor_in(self._sections, name)
        cursor.at = at
        return cursor

    def _unit(self, header: UnitHeader) -> Unit | None:
        cursor = self._cursor(".debug_info", header.first_entry)
        code = cursor.leb128()
        if (
            not code
            or (abbreviation := self._abbreviations.find(header.abbreviations, code)).tag not in _UNIT_TAGS
        ):
            return None
        attributes = read_attributes(cursor, header, abbreviation)
        if _DW_AT_GNU_addr_base in attributes:
            attributes[_DW_AT_addr_base] = attributes[_DW_AT_GNU_addr_base]
        dwo = _DW_AT_dwo_name if _DW_AT_dwo_name in attributes else _DW_AT_GNU_dwo_name
        unit = Unit(header, {at: value for at, value in attributes.items() if at in _PLACE_ATTRIBUTES})
        unit.name = self._string(header, attributes, _DW_AT_name)[:MAX_NAME]
        unit.directory = self._string(header, attributes, _DW_AT_comp_dir)[:MAX_NAME]
        unit.producer = self._producer(header, attributes)
        if self._shared is None and attributes.get(_DW_AT_producer, (0, 0))[0] in FORMS_SHARED_STRING:
            unit.shared_offset = _number(attributes, _DW_AT_producer)
        unit.language = _number(attributes, _DW_AT_language)
        if dwo in attributes:
            unit.dwo_name = self._string(header, attributes, dwo)[:MAX_NAME]
        return unit

    def _producer(self, header: UnitHeader, attributes: Attributes) -> str:
        key = attributes.get(_DW_AT_producer, (0, 0))
        if key[0] in FORMS_STRX:
            key = DW_FORM_strp, self._string_offset(header, attributes, _DW_AT_producer)
        if key not in self._producers:
            self._producers[key] = self._string(header, attributes, _DW_AT_producer)
            self._producer_bytes += len(self._producers[key])
            if self._producer_bytes > MAX_PRODUCER_BYTES:
                raise LimitExceeded(f"the producers of the units take more than {MAX_PRODUCER_BYTES:,} bytes")
        return self._producers[key]

    def _string(self, header: UnitHeader, attributes: Attributes, attribute: int) -> str:
        form, value = attributes.get(attribute, (0, b""))
        if isinstance(value, bytes):
            return decode_name(value)
        if form in FORMS_STRX:
            cursor = self._cursor(".debug_str", self._string_offset(header, attributes, attribute))
        elif form in (DW_FORM_strp, DW_FORM_line_strp):
            cursor = self._cursor(".debug_str" if form == DW_FORM_strp else ".debug_line_str", value)
        elif form in FORMS_SHARED_STRING and self._shared:
            cursor = _cursor_in(self._shared, ".debug_str", value)
        else:
            return ""
        return decode_name(cursor.string())

    def _string_offset(self, header: UnitHeader, attributes: Attributes, attribute: int) -> int:
        at = _number(attributes, _DW_AT_str_offsets_base) + header.offset_size * _number(
            attributes, attribute
        )
        return self._cursor(".debug_str_offsets", at).unsigned(header.offset_size)

    def _address(self, unit: Unit, attributes: Attributes, attribute: int) -> int:
        indexed = attributes.get(attribute, (0, 0))[0] in FORMS_ADDRX
        value = _number(attributes, attribute)
        return self._indexed_address(unit, value) if indexed else value

    def _indexed_address(self, unit: Unit, index: int) -> int:
        size = unit.header.address_size
        return self._cursor(
            ".debug_addr", _number(unit.attributes, _DW_AT_addr_base) + size * index
        ).unsigned(size)

    def _count_range_entry(self) -> None:
        self._range_entries += 1
        if self._range_entries > MAX_RANGE_ENTRIES:
            raise LimitExceeded(f"the units have more than {MAX_RANGE_ENTRIES:,} address ranges")

    def _old_range_list(self, unit: Unit, attributes: Attributes) -> Iterator[Range]:
        size = unit.header.address_size
        base = self._address(unit, unit.attributes, _DW_AT_low_pc)
        cursor = self._cursor(".debug_ranges", _number(attributes, _DW_AT_ranges))
        while (pair := (cursor.unsigned(size), cursor.unsigned(size))) != (0, 0):
            self._count_range_entry()
            if pair[0] == (1 << 8 * size) - 1:
                base = pair[1]
            else:
                yield base + pair[0], base + pair[1]

    def _range_list(self, unit: Unit, attributes: Attributes) -> Iterator[Range]:
        at = _number(attributes, _DW_AT_ranges)
        if attributes[_DW_AT_ranges][0] == DW_FORM_rnglistx:
            table, size = _number(unit.attributes, _DW_AT_rnglists_base), unit.header.offset_size
            at = table + self._cursor(".debug_rnglists", table + size * at).unsigned(size)
        cursor = self._cursor(".debug_rnglists", at)
        base = self._address(unit, unit.attributes, _DW_AT_low_pc)

        def address(indexed: bool) -> int:
            if indexed:
                return self._indexed_address(unit, cursor.leb128())
            return cursor.unsigned(unit.header.address_size)

        while kind := cursor.unsigned(1):
            self._count_range_entry()
            if kind in (1, 5):  # DW_RLE_base_addressx, base_address
                base = address(kind == 1)
            elif kind in (2, 6):  # startx_endx, start_end
                yield address(kind == 2), address(kind == 2)
            elif kind in (3, 7):  # startx_length, start_length
                start = address(kind == 3)
                yield start, start + cursor.leb128()
            elif kind == 4:  # offset_pair
                yield base + cursor.leb128(), base + cursor.leb128()
            else:
                raise cursor.error(f"unknown kind of range entry {kind}")

    def _lto_ranges(self, unit: Unit) -> Iterator[tuple[int, int, Unit]]:
        for _, attributes in self.functions(unit):
            owner = unit
            if attributes.get(_DW_AT_abstract_origin, (0, 0))[0] == DW_FORM_ref_addr:
                owner = self._unit_at(_number(attributes, _DW_AT_abstract_origin)) or unit
            yield from ((start, end, owner) for start, end in self.ranges(unit, attributes))

    def functions(self, unit: Unit) -> Iterator[tuple[int, Attributes]]:
        """Yields the offset and the attributes of the entry of each function that has code."""
        header = unit.header
        cursor = _cursor_in(self._sections, ".debug_info", header.first_entry)
        while cursor.at < header.end:
            offset = cursor.at
            if not (code := cursor.leb128()):
                continue
            abbreviation = self._abbreviations.find(header.abbreviations, code)
            attributes = read_attributes(cursor, header, abbreviation)
            if abbreviation.tag == _DW_TAG_subprogram:
                if _DW_AT_high_pc in attributes or _DW_AT_ranges in attributes:
                    yield offset, attributes
                if attributes.get(_DW_AT_sibling, (0, 0))[0] in FORMS_UNIT_REFERENCE:
                    cursor.at = max(cursor.at, header.offset + _number(attributes, _DW_AT_sibling))

    def _unit_at(self, offset: int) -> Unit | None:
        index = bisect_right(self.units, offset, key=lambda unit: unit.header.offset) - 1
        return self.units[index] if index >= 0 and offset < self.units[index].header.end else None


def _cursor_in(sections: DebugSections, name: str, at: int = 0) -> Cursor:
    return Cursor(sections[name], name, at, sections.elf.big_endian)


def _number(attributes: Attributes, attribute: int) -> int:
    value = attributes.get(attribute, (0, 0))[1]
    if isinstance(value, bytes):
        raise MalformedInput(f".debug_info: attribute {attribute:#x} is not a number")
    return value


def shared_producers(sections: DebugSections) -> Iterator[tuple[int, str]]:
    """Yields the strings of a dwz file that can be producers, with their offsets."""
    strings = sections[".debug_str"]
    for offset in range(0, strings.size, _SEARCH_CHUNK):
        chunk = strings.read(offset, min(_SEARCH_CHUNK + MAX_STRING, strings.size - offset))
        for mark in _PRODUCER_MARKS:
            end = 0
            while (at := chunk.find(mark, end)) >= 0 and (end := chunk.find(b"\0", at)) >= 0:
                start = chunk.rfind(b"\0", 0, at) + 1
                if start <= _SEARCH_CHUNK and (start or not offset):
                    yield offset + start, decode_name(chunk[start:end])


def object_producer(elf: Elf) -> str:
    """Returns the producer of an object file, if it records options.

    An object's DWARF is not yet relocated, so the producer is looked for among its strings.
    """
    if not elf.section(".debug_info"):
        return ""
    with DebugSections(elf) as sections:
        texts = (text for _, text in islice(shared_producers(sections), _OBJECT_STRINGS_TRIED))
        return next((text for text in texts if parse_producer(text).records_options), "")


class SourceMap:
    """Leads from addresses to compile units."""

    def __init__(self, dwarf: Dwarf) -> None:
        self._dwarf = dwarf
        self._ranges: list[tuple[int, int, Unit]] = []
        self._starts: list[int] | None = None  # Of the ranges, once they have been read.
        self._assembly: list[Range] | None = None

    def assembly(self) -> list[Range]:
        if self._assembly is None:
            units = [unit for unit in self._dwarf.units if unit.is_assembly]
            self._assembly = [each for unit in units for each in self._dwarf.ranges(unit)]
        return self._assembly

    def is_assembly(self, vaddr: int) -> bool:
        return any(start <= vaddr < end for start, end in self.assembly())

    def unit_at(self, vaddr: int) -> Unit | None:
        if self._starts is None:
            self._ranges = sorted(self._dwarf.code_ranges(), key=itemgetter(0, 1))
            self._starts = [each[0] for each in self._ranges]
        index: int = bisect_right(self._starts, vaddr) - 1
        return self._ranges[index][2] if index >= 0 and vaddr < self._ranges[index][1] else None


@contextmanager
def source_map(elf: Elf, dwz: Elf | None) -> Iterator[SourceMap | None]:
    """Opens the map from addresses to compile units. It gives None for a file without DWARF."""
    if elf.type == ET_REL or not elf.section(".debug_info"):
        yield None
        return
    with opened_dwarf(elf, dwz) as dwarf:
        yield SourceMap(dwarf)


@contextmanager
def opened_dwarf(elf: Elf, dwz: Elf | None) -> Iterator[Dwarf]:
    with ExitStack() as stack:
        shared = stack.enter_context(DebugSections(dwz)) if dwz else None
        yield Dwarf(stack.enter_context(DebugSections(elf)), shared)
