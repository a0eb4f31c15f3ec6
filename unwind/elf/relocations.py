"""Does the little linking that it takes to read an object file's tables, or a pointer in a shared object."""

# Hot: compiled by mypyc.

import struct
from collections.abc import Iterator
from typing import Final

from unwind_audit.errors import MalformedInput
from unwind_audit.unwind.elf.file import (
    EM_ARM,
    EM_MIPS,
    EM_PPC64,
    EM_RISCV,
    ET_REL,
    MAX_STRING_TABLE,
    SHF_ALLOC,
    SHF_COMPRESSED,
    SHT_REL,
    SHT_RELA,
    Elf,
    Section,
    string_at,
)
from unwind_audit.unwind.elf.words import word_at

SymbolRow = tuple[int, int, int, int, int]

MAX_TABLE_SIZE: Final = 256 << 20
UNDEFINED: Final = -1
_ROWS_AT_ONCE: Final = 1 << 14
_SHN_LORESERVE: Final = 0xFF00
_SHT_SYMTAB_SHNDX: Final = 18
_R_ARM_PREL31: Final = 42
_EM_LOONGARCH: Final = 258

# By e_machine, the types that tables use: absolute of 32 and 64 bits, then relative of 32 and 64 bits.
_DATA_TYPES: Final[dict[int, tuple[int, int, int, int]]] = {
    3: (1, -1, 2, -1),  # i386
    EM_MIPS: (2, 18, 248, -1),
    20: (1, -1, 26, -1),  # 32-bit Power
    EM_PPC64: (1, 38, 26, 44),
    22: (4, 22, 5, 23),  # s390
    EM_ARM: (2, -1, 3, -1),
    43: (23, 54, 6, 46),  # SPARC V9
    62: (10, 1, 2, 24),  # x86-64
    183: (258, 257, 261, 260),  # AArch64
    EM_RISCV: (1, 2, 57, -1),
    _EM_LOONGARCH: (1, 2, 99, 109),
}
_IRELATIVE_TYPES: Final[dict[int, int]] = {EM_PPC64: 248, 22: 61, 62: 37, 183: 1032, EM_RISCV: 58}
_STT_GNU_IFUNC: Final = 10
# Linkers that relax code get distances as pairs of relocations. By type: (bits, sign), where sign 0 sets.
_DISTANCE_TYPES: Final[dict[int, dict[int, tuple[int, int]]]] = {
    EM_RISCV: {
        **{33 + n: (8 << n, 1) for n in range(4)},
        **{37 + n: (8 << n, -1) for n in range(4)},
        **{52: (6, -1), 53: (6, 0), 54: (8, 0), 55: (16, 0), 56: (32, 0)},
    },
    _EM_LOONGARCH: {50: (32, 1), 51: (64, 1), 55: (32, -1), 56: (64, -1)},
}


def _batches(elf: Elf, section: Section, size: int) -> Iterator[bytes]:
    """Yields a table's entries in batches: that of a large debug file does not fit in a worker's memory."""
    if section.flags & SHF_COMPRESSED:
        raise MalformedInput(f"section {section.name} is a table, and so must not be compressed")
    count = section.size // size if section.has_contents else 0
    for first in range(0, count, _ROWS_AT_ONCE):
        yield elf.blob.read(section.offset + first * size, min(_ROWS_AT_ONCE, count - first) * size)


def symbol_rows(elf: Elf, table: Section, bounds: list[int] | None = None) -> Iterator[SymbolRow]:
    """Yields the name offset, st_info, section index or 0, value and size of each symbol.

    `bounds` holds the starts and ends of sorted ranges. Symbols far from all of them are then left out.
    """
    size = 24 if elf.word_size == 8 else 16
    extended = next((elf.contents(s, table.size) for s in elf.sections if s.type == _SHT_SYMTAB_SHNDX), b"")
    span = 4 * _ROWS_AT_ONCE
    for number, data in enumerate(_batches(elf, table, size)):
        yield from _symbols_in(elf, data, extended[number * span : (number + 1) * span], bounds)


def _symbols_in(elf: Elf, data: bytes, extended: bytes, bounds: list[int] | None) -> list[SymbolRow]:
    word, big = elf.word_size, elf.big_endian
    step, info_at, value_at = (24, 4, 8) if word == 8 else (16, 12, 4)
    rows: list[SymbolRow] = []
    at = 0
    while at < len(data):
        value, size = word_at(data, at + value_at, word, big), word_at(data, at + value_at + word, word, big)
        if bounds is None or overlaps(bounds, value - 1, value + size + 1):  # A value may have the Thumb bit.
            index = word_at(data, at + info_at, 4, big) >> (0 if big else 16) & 0xFFFF
            if index >= _SHN_LORESERVE:
                place = 4 * (at // step)
                index = elf.number(extended[place : place + 4]) if index == 0xFFFF else 0
            rows.append((word_at(data, at, 4, big), data[at + info_at], index, value, size))
        at += step
    return rows


def overlaps(bounds: list[int], start: int, end: int) -> bool:
    """Says whether the range meets one of the sorted ranges whose starts and ends `bounds` holds."""
    low, high = 0, len(bounds)
    while low < high:
        middle = low + high >> 1
        if start < bounds[middle]:
            high = middle
        else:
            low = middle + 1
    return bool(low & 1) or (low < len(bounds) and bounds[low] < end)


class Relocation:
    def __init__(self, offset: int, type: int, symbol: int, addend: int) -> None:
        self.offset = offset
        self.type = type
        self.symbol = symbol
        self.addend = addend  # 0 in a REL section, where the place holds it.


class Linker:
    """Applies the relocations of an object file, with each section at the address that `Elf` gave it."""

    def __init__(self, elf: Elf) -> None:
        self.elf = elf
        self._tables = {s.info: s for s in elf.sections if s.type in (SHT_REL, SHT_RELA)}
        self._symbols: list[SymbolRow] = []
        self._names = b""
        table = elf.section(".symtab")
        if table is not None and table.link < len(elf.sections):
            self._symbols = list(symbol_rows(elf, table))
            self._names = elf.contents(elf.sections[table.link], MAX_STRING_TABLE)

    def relocations(self, section: Section) -> list[Relocation]:
        table = self._tables.get(section.index)
        if table is None:
            return []
        elf = self.elf
        has_addend = table.type == SHT_RELA
        wide = elf.word_size == 8
        found: list[Relocation] = []
        layout = struct.Struct(elf.order + ("QQq" if wide else "IIi")[: 3 if has_addend else 2])
        for batch in _batches(elf, table, layout.size):
            for row in layout.iter_unpack(batch):
                symbol, kind = (row[1] >> 32, row[1] & 0xFFFFFFFF) if wide else (row[1] >> 8, row[1] & 0xFF)
                if wide and elf.machine == EM_MIPS:  # r_sym, then four single bytes, whatever the byte order.
                    symbol, kind = (symbol, kind & 0xFF) if elf.big_endian else (kind, symbol >> 24)
                if symbol >= len(self._symbols):
                    raise MalformedInput(f"{table.name} refers to symbol {symbol}, which is absent")
                found.append(Relocation(row[0], kind, symbol, row[2] if has_addend else 0))
        return found

    def address(self, relocation: Relocation) -> int:
        """Returns the address of the relocation's symbol, or UNDEFINED."""
        _, _, index, value, _ = self._symbols[relocation.symbol]
        return self.elf.sections[index].vaddr + value if 0 < index < len(self.elf.sections) else UNDEFINED

    def name(self, relocation: Relocation) -> str:
        return string_at(self._names, self._symbols[relocation.symbol][0])

    def contents(self, section: Section) -> bytes:
        """Returns a section of data, relocated.

        Relocations of types that tables do not use are left undone.
        """
        elf = self.elf
        data = bytearray(elf.contents(section, MAX_TABLE_SIZE))
        types = _DATA_TYPES.get(elf.machine, (-1, -1, -1, -1))
        distances = _DISTANCE_TYPES.get(elf.machine, {})
        for relocation in self.relocations(section):
            kind = relocation.type
            value = max(self.address(relocation), 0) + relocation.addend
            if kind in distances:
                bits, sign = distances[kind]
            elif kind in types:
                bits, sign = 64 if types.index(kind) & 1 else 32, 1
                value -= section.vaddr + relocation.offset if types.index(kind) >= 2 else 0
            elif elf.machine == EM_ARM and kind == _R_ARM_PREL31:
                bits, sign = 31, 1
                value -= section.vaddr + relocation.offset
            else:
                continue
            start, end = relocation.offset, relocation.offset + (bits + 7) // 8
            if end > len(data):
                raise MalformedInput(f"a relocation at {start:#x} lies outside section {section.name}")
            old = elf.number(bytes(data[start:end]))
            mask = (1 << bits) - 1
            new = old & ~mask | (old + sign * value if sign else value) & mask
            data[start:end] = new.to_bytes(end - start, "big" if elf.big_endian else "little")
        return bytes(data)


def linked_contents(elf: Elf, section: Section) -> bytes:
    return Linker(elf).contents(section) if elf.type == ET_REL else elf.contents(section, MAX_TABLE_SIZE)


def loaded_pointer(elf: Elf, vaddr: int) -> int:
    """Returns the pointer at `vaddr` of a linked file.

    Some linkers leave it only in the addend of a relocation.
    """
    value = elf.number(elf.read_vaddr(vaddr, elf.word_size))
    table = elf.section(".rela.dyn")
    if value or table is None or not table.flags & SHF_ALLOC or vaddr >> 8 * elf.word_size:
        return value
    word = elf.word_size
    wanted = vaddr.to_bytes(word, "big" if elf.big_endian else "little")
    step = 3 * word * _ROWS_AT_ONCE
    for offset in range(0, table.size, step):
        data = elf.blob.read(table.offset + offset, min(step, table.size - offset))
        at = data.find(wanted)
        while at > 0 and at % (3 * word):
            at = data.find(wanted, at + 1)
        if at >= 0:
            return elf.number(data[at + 2 * word : at + 3 * word])
    return 0


def exported_functions(elf: Elf, only_resolvers: bool = False) -> set[int]:
    """Returns the addresses that the dynamic symbol table defines."""
    table = elf.section(".dynsym")
    rows = symbol_rows(elf, table) if table is not None else iter(())
    return {row[3] for row in rows if row[2] and (row[1] & 15 == _STT_GNU_IFUNC or not only_resolvers)}


def resolvers(elf: Elf) -> set[int]:
    """Returns the addresses of the functions that the loader calls to choose among a function's variants."""
    found = exported_functions(elf, only_resolvers=True)
    kind = _IRELATIVE_TYPES.get(elf.machine) if elf.word_size == 8 else None
    for table in elf.sections:
        if kind is not None and table.type == SHT_RELA and table.flags & SHF_ALLOC:
            count = min(table.size // 24, _ROWS_AT_ONCE)  # Linkers put these relocations last.
            data = elf.blob.read(table.offset + table.size - 24 * count, 24 * count)
            found.update([row[2] for row in struct.iter_unpack(elf.order + "QQq", data) if row[1] == kind])
    return found


class Descriptors:
    """Finds the code behind a function descriptor.

    On ppc64 ELFv1 a function's address is that of a descriptor in .opd, which points at its code.
    """

    def __init__(self, elf: Elf) -> None:
        section = elf.section(".opd") if elf.machine == EM_PPC64 else None
        self._elf = elf
        self._vaddr = section.vaddr if section is not None else 0
        self._data = linked_contents(elf, section) if section is not None else b""

    def code_of(self, vaddr: int) -> int:
        at = vaddr - self._vaddr
        return self._elf.number(self._data[at : at + 8]) if 0 <= at < len(self._data) else vaddr
