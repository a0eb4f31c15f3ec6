"""Says what the rows of an FDE claim of the registers and the stack, in the terms of `verdicts.machine`."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.tables.cfi import FrameTable
from unwind_audit.unwind.tables.cfi_program import (
    BY_EXPRESSION,
    OFFSET,
    REGISTER,
    SAME_VALUE,
    UNDEFINED,
    Fde,
    RowCursor,
    rule_kind,
    rule_value,
)
from unwind_audit.unwind.tables.expression import as_register_sum
from unwind_audit.unwind.verdicts.isa import NO_REGISTER, Isa
from unwind_audit.unwind.verdicts.machine import ENTRY_SP, LOWEST_STACK, Machine

# A place is a register's number, an address on the stack, or UNCHECKED.
UNCHECKED: Final = -1
_DWARF_REGISTERS: Final = 66  # Up to ppc64's link register.


class Claim:
    """Holds what one row claims from `start` up to `end`."""

    def __init__(self, start: int, end: int) -> None:
        self.start = start
        self.end = end
        self.following: Claim | None = None
        self.base = UNCHECKED  # The register that the CFA is reckoned from.
        self.value = 0  # What `base` must hold, or with `loads`, the word at `base + offset`.
        self.loads = False
        self.offset = 0
        self.return_place = UNCHECKED
        self.frame_place = UNCHECKED  # Of the caller's frame register.
        self.return_signed = False
        self.watched = 0  # A bit for the stack pointer, and for each register among those.

    def cfa_source(self, machine: Machine) -> int:
        """Returns what the machine has where the row wants `value`."""
        if self.loads:
            return machine.at(machine.address(self.base, self.offset))
        return machine.registers[self.base]

    def is_frameless(self, sp: int) -> bool:
        """Says whether the CFA is as at a function's entry."""
        return self.base == sp and self.value == ENTRY_SP and not self.loads

    def has_cfa_of(self, other: "Claim") -> bool:
        return self.base == other.base and self.value == other.value and self.offset == other.offset


class Claims:
    """Reads the rows of one FDE at a time."""

    def __init__(self, isa: Isa, table: FrameTable) -> None:
        self.cfa = ENTRY_SP + isa.cfa_bias + (isa.word if isa.link == NO_REGISTER else 0)
        self.opaque = False  # Some row has a CFA that we cannot follow.
        self._isa = isa
        names = [isa.dwarf_name(number) for number in range(_DWARF_REGISTERS)]
        self._registers = [isa.names.index(name) if name in isa.names else UNCHECKED for name in names]
        self._cursor = table.cursor(table.fdes()[0], self._registers.index(isa.frame_register))
        self._rows: list[Claim] = []

    def read(self, fde: Fde) -> None:
        cursor = self._cursor
        cursor.restart(fde)
        self.opaque = False
        self._rows = []
        last: Claim | None = None
        while cursor.end < fde.end:
            cursor.next_row()
            claim = self._claim(cursor)
            self._rows.append(claim)
            if last is not None:
                last.following = claim
            last = claim

    def at(self, vaddr: int) -> Claim:
        rows = self._rows
        low, high = 0, len(rows) - 1
        while low < high:
            middle = low + high >> 1
            if vaddr < rows[middle].end:
                high = middle
            else:
                low = middle + 1
        return rows[low]

    def _claim(self, row: RowCursor) -> Claim:
        claim = Claim(row.start, row.end)
        claim.watched = 1 << self._isa.sp
        claim.return_signed = row.return_signed
        if row.return_rule == UNDEFINED:  # The outermost frame: no unwinder looks further.
            return claim
        if row.cfa_register != BY_EXPRESSION:
            claim.base = self._register(row.cfa_register)
            claim.value = self.cfa - row.cfa_offset
        elif found := as_register_sum(row.expression(row.cfa_expression)):
            claim.base = self._register(found.register)
            claim.value = self.cfa - found.addend
            claim.loads = found.loads
            claim.offset = found.offset
        if claim.base == UNCHECKED:
            self.opaque = True
        else:
            claim.return_place = self._place(row.return_rule, self._register(row.fde.cie.return_column))
            claim.frame_place = self._place(row.fp_rule, self._isa.frame_register)
            if claim.frame_place == claim.return_place < LOWEST_STACK:  # The register has that job instead.
                claim.frame_place = UNCHECKED
            claim.watched |= _bit(claim.base) | _bit(claim.return_place) | _bit(claim.frame_place)
        return claim

    def _place(self, rule: int, own_register: int) -> int:
        if not rule or rule == SAME_VALUE:
            return own_register
        if rule_kind(rule) == OFFSET:
            return self.cfa + rule_value(rule) if abs(rule_value(rule)) < ENTRY_SP >> 2 else UNCHECKED
        return self._register(rule_value(rule)) if rule_kind(rule) == REGISTER else UNCHECKED

    def _register(self, dwarf: int) -> int:
        return self._registers[dwarf] if 0 <= dwarf < _DWARF_REGISTERS else UNCHECKED


def _bit(place: int) -> int:
    return 1 << place if UNCHECKED < place < LOWEST_STACK else 0
