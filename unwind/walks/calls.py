"""Reads where the calls of a linked ELF file lead, through its PLT and GOT too."""

import struct
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from unwind_audit.unwind.architecture import Ability, ability, of_elf
from unwind_audit.unwind.elf.file import (
    MAX_STRING_TABLE,
    SHF_ALLOC,
    SHT_DYNSYM,
    SHT_REL,
    SHT_RELA,
    STUB_SECTIONS,
    Elf,
    string_at,
)
from unwind_audit.unwind.elf.relocations import MAX_TABLE_SIZE, symbol_rows
from unwind_audit.unwind.tables.processor import BRANCH, CALL, INDIRECT, JUMP, NEXT
from unwind_audit.unwind.verdicts.function import Function
from unwind_audit.unwind.verdicts.image import NOWHERE
from unwind_audit.unwind.verdicts.isa import Isa
from unwind_audit.unwind.verdicts.machine import ENTRY_SP

# Takes the file, some code and its address, and gives the GOT slot that the code calls or jumps through.
GOT_SLOT: Ability[Callable[[Elf, bytes, int], int | None]] = Ability("stubs", "got_slot")
CHOSEN_AT_RUN_TIME = -3  # The target of an IFUNC: one of the file's own functions, but which is not known.
MAX_READ_FUNCTION = 1 << 17  # Bytes. A larger function is taken to call anything.
_STUB_SIZE = 16
_STT_GNU_IFUNC = 10


class Call(NamedTuple):
    """Describes a call, or a jump that leaves its function."""

    end: int  # The address after the instruction.
    is_jump: bool
    target: int  # In this file. NOWHERE if it is indirect.
    name: str | None = None  # The symbol, if it goes through the GOT. Empty for the file's own IFUNC.


class CallReader:
    def __init__(self, isa: Isa) -> None:
        self._isa = isa
        self._elf = isa.image.elf
        arch = of_elf(self._elf)
        self._got_slot = ability(arch, GOT_SLOT) if arch else None
        self._calls: dict[int, list[Call]] = {}
        self._loops: dict[int, list[range]] = {}
        self._stub_names: dict[int, str | None] = {}

    def calls_in(self, function: Function) -> list[Call]:
        """Returns the function's calls in address order, whether or not a path leads to them."""
        if function.size > MAX_READ_FUNCTION:
            return [Call(function.end, False, NOWHERE)]
        if function.start not in self._calls:
            self._calls[function.start] = self._read_calls(function)
        return self._calls[function.start]

    def is_in_loop(self, function: Function, vaddr: int) -> bool:
        """Returns whether a branch of the function leads back across this address."""
        self.calls_in(function)
        return any(vaddr in loop for loop in self._loops.get(function.start, ()))

    def lowers_sp(self, vaddr: int, thumb: bool) -> bool:
        """Returns whether the instruction at this address moves the stack pointer down."""
        isa, machine = self._isa, self._isa.entry(thumb)
        isa.image.load(vaddr, vaddr + _STUB_SIZE)
        isa.step(machine, isa.image.code, vaddr - isa.image.base, vaddr)
        return machine.flow == NEXT and machine.registers[isa.sp] != ENTRY_SP and machine.has_frame()

    def export(self, name: str) -> int | None:
        """Returns the address that the file exports under this name, or CHOSEN_AT_RUN_TIME for an IFUNC."""
        return self._exports.get(name) if self._mentions(name) else None

    def imports(self, name: str) -> bool:
        return self._mentions(name) and name not in self._exports and name in self._names

    def _read_calls(self, function: Function) -> list[Call]:
        isa, machine = self._isa, self._isa.entry(function.thumb)
        isa.image.load(function.start, function.end)
        code, base, vaddr = isa.image.code, isa.image.base, function.start
        end, calls = isa.code_end(function.start, function.end), []
        while vaddr < end:
            machine.flow = NEXT
            size = isa.step(machine, code, vaddr - base, vaddr) or isa.alignment
            flow = machine.flow
            target = NOWHERE if flow == INDIRECT else machine.target
            leaves = flow in (JUMP, BRANCH, INDIRECT) and not function.start <= target < function.end
            if leaves or (flow == CALL and not isa.is_no_call(machine, target)):
                name = self._name_used_by(vaddr, size) if target < 0 else self._stub_name(target)
                calls.append(Call(vaddr + size, leaves, max(target, NOWHERE), name))
            elif flow in (JUMP, BRANCH) and target <= vaddr:
                self._loops.setdefault(function.start, []).append(range(target, vaddr + size))
            vaddr += size
        return calls

    def _stub_name(self, vaddr: int) -> str | None:
        if vaddr not in self._stub_names:
            region = self._isa.image.region_at(vaddr)
            is_stub = region is not None and region.name in STUB_SECTIONS
            self._stub_names[vaddr] = self._name_used_by(vaddr, _STUB_SIZE) if is_stub else None
        return self._stub_names[vaddr]

    def _name_used_by(self, vaddr: int, size: int) -> str | None:
        """Returns the symbol of the GOT slot that this code goes through, if it goes through one."""
        slot = self._got_slot(self._elf, self._isa.image.read(vaddr, size), vaddr) if self._got_slot else None
        word = self._elf.word_size
        if slot is None or slot >> 8 * word:
            return None
        wanted = slot.to_bytes(word, "big" if self._elf.big_endian else "little")
        for is_plt, entry_size, table in self._relocations:
            at = table.find(wanted)
            while at > 0 and at % entry_size:
                at = table.find(wanted, at + 1)
            if 0 <= at <= len(table) - entry_size:
                (info,) = struct.unpack_from(self._elf.order + ("Q" if word == 8 else "I"), table, at + word)
                symbol = info >> (32 if word == 8 else 8)
                if symbol:
                    return self._names[symbol] if symbol < len(self._names) else None
                return "" if is_plt else None
        return None

    def _mentions(self, name: str) -> bool:
        """Returns False quickly for most names that are no dynamic symbol of the file."""
        return name.encode(errors="replace") + b"\0" in self._strings

    @cached_property
    def _relocations(self) -> list[tuple[bool, int, bytes]]:
        """Returns the dynamic tables, the PLT's first: whether it is that one, the size of an entry, the
        entries.
        """
        elf = self._elf
        tables = [s for s in elf.sections if s.type in (SHT_REL, SHT_RELA) and s.flags & SHF_ALLOC]
        return [
            (
                s.name.endswith("plt"),
                elf.word_size * (2 + (s.type == SHT_RELA)),
                elf.contents(s, MAX_TABLE_SIZE),
            )
            for s in reversed(tables)
        ]

    @cached_property
    def _strings(self) -> bytes:
        section = self._elf.section(".dynstr")
        return self._elf.contents(section, MAX_STRING_TABLE) if section else b""

    @cached_property
    def _symbols(self) -> list[tuple[int, int, int, int, int]]:
        table = next((s for s in self._elf.sections if s.type == SHT_DYNSYM), None)
        return list(symbol_rows(self._elf, table)) if table else []

    @cached_property
    def _names(self) -> list[str]:
        return [string_at(self._strings, row[0]) for row in self._symbols]

    @cached_property
    def _exports(self) -> dict[str, int]:
        exports: dict[str, int] = {}
        for name, (_, info, section, value, _) in zip(self._names, self._symbols, strict=True):
            if section and exports.get(name) != CHOSEN_AT_RUN_TIME:  # memcpy has an old version too.
                exports[name] = CHOSEN_AT_RUN_TIME if info & 0xF == _STT_GNU_IFUNC else value
        return exports
