"""Reads the names of functions from .symtab, .dynsym, MiniDebugInfo, .gopclntab and the debug file."""

# Hot: compiled by mypyc.

import lzma
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Final

from unwind_audit.errors import LimitExceeded, MalformedInput
from unwind_audit.unwind.elf.blob import BytesBlob
from unwind_audit.unwind.elf.file import (
    EM_ARM,
    EM_MIPS,
    EM_PPC64,
    ET_REL,
    MAX_NAME,
    MAX_STRING_TABLE,
    SHF_COMPRESSED,
    SHF_EXECINSTR,
    SHT_DYNSYM,
    SHT_SYMTAB,
    Elf,
    Section,
    string_at,
)
from unwind_audit.unwind.elf.gopclntab import GoFunction, go_functions
from unwind_audit.unwind.elf.relocations import Descriptors, overlaps, symbol_rows

MAX_MINIDEBUGINFO: Final = 256 << 20
_HELD_STRINGS: Final = 32 << 20
_HELD_FOR_A_FEW: Final = 1 << 18  # Where few names are wanted, a copy of more would not pay.
_STT_NOTYPE: Final = 0
_STT_FUNC: Final = 2
_STT_GNU_IFUNC: Final = 10
_STB_GLOBAL: Final = 1


class Strings:
    """Reads a string table. A large one stays in its file, which must then stay open."""

    def __init__(self, elf: Elf, section: Section, most_held: int = _HELD_STRINGS) -> None:
        self._blob = elf.blob
        self._section = section
        held = section.size <= most_held or section.flags & SHF_COMPRESSED or not section.has_contents
        self._data = elf.contents(section, MAX_STRING_TABLE) if held else None

    def starts_with_underscore(self, offset: int) -> bool:
        if self._data is None:
            return self.at(offset).startswith("_")
        return offset < len(self._data) and self._data[offset] == 0x5F

    def at(self, offset: int) -> str:
        if self._data is not None:
            return string_at(self._data, offset)
        size = min(MAX_NAME, self._section.size - offset)
        return string_at(self._blob.read(self._section.offset + offset, size), 0) if size > 0 else ""


class Symbol:
    """Names a function. `start` has no Thumb bit; `size` is 0 where the table does not give it."""

    def __init__(
        self, start: int, size: int, thumb: bool, names: Strings | GoFunction, name_offset: int = 0
    ) -> None:
        self.start = start
        self.size = size
        self.thumb = thumb
        self.end = start + size  # Without a size: the next symbol, or the end of the section.
        self._names = names
        self._name_offset = name_offset

    def is_internal(self) -> bool:
        return isinstance(self._names, Strings) and self._names.starts_with_underscore(self._name_offset)

    @property
    def name(self) -> str:
        """Returns the name as the linker spells it, without a version."""
        names = self._names
        return names.name if isinstance(names, GoFunction) else names.at(self._name_offset).partition("@")[0]


class Symbols:
    """Holds one symbol for each address, in address order."""

    def __init__(self, by_start: dict[int, Symbol]) -> None:
        self._starts = sorted(by_start)
        self._symbols = [by_start[start] for start in self._starts]
        for index in range(1, len(self._symbols)):
            before = self._symbols[index - 1]
            if not before.size:
                before.end = min(before.end, self._starts[index])

    def __iter__(self) -> Iterator[Symbol]:
        return iter(self._symbols)

    def __len__(self) -> int:
        return len(self._symbols)

    def symbol_at(self, vaddr: int) -> Symbol | None:
        index = bisect_right(self._starts, vaddr) - 1
        return self._symbols[index] if index >= 0 and vaddr < self._symbols[index].end else None

    def name_at(self, vaddr: int) -> str:
        """Returns the mangled name of the function that holds `vaddr`; empty if there is none."""
        symbol = self.symbol_at(vaddr)
        return symbol.name if symbol is not None else ""

    def function_name(self, start: int) -> str:
        """Returns the name of the function that begins there.

        A symbol without a size names only the one at its address.
        """
        symbol = self.symbol_at(start)
        return symbol.name if symbol is not None and (symbol.size or symbol.start == start) else ""


def read_symbols(elf: Elf, debug: Elf | None = None, within: list[tuple[int, int]] | None = None) -> Symbols:
    """Reads the function symbols, or those that overlap the sorted (start, end) ranges `within`."""
    bounds = [vaddr for pair in within for vaddr in pair] if within is not None else None
    files = [elf] if debug is None else [elf, debug]
    if not any(file.section(".symtab") for file in files):
        elf.embedded = elf.embedded or _minidebuginfo(elf)
        if elf.embedded is not None:
            files.append(elf.embedded)
    descriptors = Descriptors(elf)
    by_start: dict[int, Symbol] = {}
    for kind in (SHT_DYNSYM, SHT_SYMTAB):  # An exported name is the best known of a function's aliases.
        for file in files:
            table = next((s for s in file.sections if s.type == kind and s.has_contents), None)
            if table is not None:
                _read_table(file, table, descriptors, bounds, by_start)
    if within is None and not elf.section(".symtab"):
        _read_go_names(elf, by_start)
    return Symbols(by_start)


def symbols_at(elf: Elf, debug: Elf | None, starts: list[int]) -> Symbols:
    """Reads the symbols that hold these addresses, which for a few is much faster than reading all."""
    is_go = elf.section(".go.buildinfo") or elf.section(".gopclntab") or elf.section(".note.go.buildid")
    return read_symbols(elf, debug, None if is_go else [(start, start + 1) for start in sorted(set(starts))])


def demangled(name: str) -> str:
    """Returns a C++ or Rust name as its author wrote it, or unchanged if `demangle` is not installed."""
    library = _demangler() if name.startswith(("_Z", "_R")) else None
    return name if library is None else str(library.demangle(name, language=("rust", "itanium")))


@cache
def _demangler() -> ModuleType | None:
    try:
        return import_module("demangle")  # Slow to import.
    except ImportError:  # A distribution may not have packaged it.
        return None


def _read_table(
    file: Elf, table: Section, descriptors: Descriptors, bounds: list[int] | None, by_start: dict[int, Symbol]
) -> None:
    sections = file.sections
    if table.link >= len(sections):
        raise MalformedInput(
            f"the names of {table.name} are said to be in section {table.link}, which is absent"
        )
    strings = Strings(file, sections[table.link], _HELD_STRINGS if bounds is None else _HELD_FOR_A_FEW)
    mode_bit = 1 if file.machine in (EM_ARM, EM_MIPS) else 0
    holds_addresses = file.type != ET_REL and file.machine != EM_PPC64  # Not offsets, nor descriptors.
    for name_offset, info, index, value, size in symbol_rows(
        file, table, bounds if holds_addresses else None
    ):
        kind = info & 0xF
        if not 0 < index < len(sections) or not name_offset:
            continue
        section = sections[index]
        if file.type == ET_REL:
            value += section.vaddr
        if kind in (_STT_FUNC, _STT_GNU_IFUNC):
            value = descriptors.code_of(value)
        elif kind != _STT_NOTYPE or not section.flags & SHF_EXECINSTR:
            continue
        elif info >> 4 != _STB_GLOBAL or not section.vaddr <= value < section.vaddr + section.size:
            continue  # Assembly often leaves an entry point untyped; a local label is no function.
        if bounds is not None and not overlaps(bounds, value & ~mode_bit, (value & ~mode_bit) + size):
            continue
        symbol = Symbol(value & ~mode_bit, size, bool(value & mode_bit), strings, name_offset)
        if not size:
            symbol.end = max(
                symbol.start + 1, section.vaddr + section.size if section.flags & SHF_EXECINSTR else 0
            )
        known = by_start.get(symbol.start)
        if known is None or _is_better(symbol, known):
            by_start[symbol.start] = symbol


def _read_go_names(elf: Elf, by_start: dict[int, Symbol]) -> None:
    for function in go_functions(elf):
        if function.start < function.end and function.start not in by_start:
            by_start[function.start] = Symbol(function.start, function.end - function.start, False, function)


def _is_better(symbol: Symbol, known: Symbol) -> bool:
    if bool(symbol.size) != bool(known.size):
        return bool(symbol.size)
    return known.is_internal() and not symbol.is_internal()


def _minidebuginfo(elf: Elf) -> Elf | None:
    section = elf.section(".gnu_debugdata")
    if section is None:
        return None
    try:
        decompressor = lzma.LZMADecompressor(memlimit=MAX_MINIDEBUGINFO)
        data = decompressor.decompress(elf.contents(section, MAX_MINIDEBUGINFO), MAX_MINIDEBUGINFO + 1)
    except lzma.LZMAError as error:
        raise MalformedInput(f".gnu_debugdata does not decompress: {error}") from error
    if len(data) > MAX_MINIDEBUGINFO:
        raise LimitExceeded(f".gnu_debugdata expands past the limit of {MAX_MINIDEBUGINFO:,} bytes")
    try:
        return Elf(BytesBlob(data))
    except MalformedInput as error:
        raise MalformedInput(f".gnu_debugdata: {error}") from error
