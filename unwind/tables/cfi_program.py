"""Runs the instructions of a CIE and an FDE, one row after another."""

# Hot: compiled by mypyc.

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from unwind_audit.errors import LimitExceeded
from unwind_audit.unwind.elf.words import Reader

if TYPE_CHECKING:
    from mypy_extensions import i64

MAX_REMEMBERED_STATES: Final = 1024
MAX_REGISTER_RULES: Final = 512

# The kinds of register rule. A register without a rule keeps its value.
UNDEFINED: Final = 1
SAME_VALUE: Final = 2
OFFSET: Final = 3  # Saved at CFA + value.
VAL_OFFSET: Final = 4  # It is CFA + value.
REGISTER: Final = 5  # Held in register `value`.
EXPRESSION: Final = 6  # Saved at the address that the expression gives.
VAL_EXPRESSION: Final = 7  # It is what the expression gives.

BY_EXPRESSION: Final = -1  # As `cfa_register`.
NO_CFA: Final = -2
ALL_REGISTERS: Final = -1


def packed(kind: int, value: int) -> int:
    """Returns a rule as one number, so that running a table allocates no objects. Zero is "no rule"."""
    return value << 3 | kind


def rule_kind(rule: int) -> int:
    return rule & 7


def rule_value(rule: int) -> int:
    return rule >> 3


class Cie:
    def __init__(self) -> None:
        self.code_align = 1
        self.data_align = 1
        self.return_column = 0
        self.signal_frame = False
        self.return_signed = False
        self.encoding = 0
        self.has_augmentation_data = False
        self.cfa_register = NO_CFA
        self.cfa_offset = 0
        self.cfa_expression = 0
        self.rules: dict[int, int] = {}


class Fde:
    """Describes the code from `start` up to `end`."""

    def __init__(self, start: int, end: int, cie: Cie, program: int, program_end: int) -> None:
        self.start = start
        self.end = end
        self.cie = cie
        self.program = program
        self.program_end = program_end


class RowCursor:
    """Holds the row for `start` up to `end`. Expressions are held as section offsets, rules as `packed`.

    Given a frame pointer's number, it keeps only the rules of that and of the return address, and is faster.
    """

    def __init__(self, reader: Reader, fde: Fde, fp: int = ALL_REGISTERS) -> None:
        self.reader = reader
        self.fp = fp
        self.rules: dict[int, int] = {}
        self._remembered: list[tuple[int, int, int, int, int, dict[int, int], bool]] = []
        self.fde = fde
        self._initial_fp_rule = self._initial_return_rule = 0
        self._cie: Cie | None = None
        self.start = self.end = self._at = 0
        self.cfa_register = self.cfa_offset = self.cfa_expression = self.fp_rule = self.return_rule = 0
        self.return_signed = False  # AArch64: the return address carries a signature.
        self.restart(fde)

    def restart(self, fde: Fde) -> None:
        """Stands before the first row of this FDE."""
        cie = fde.cie
        if cie is not self._cie:
            self._cie = cie
            self._initial_fp_rule = cie.rules.get(self.fp, 0)
            self._initial_return_rule = cie.rules.get(cie.return_column, 0)
        self.fde = fde
        self.start = self.end = fde.start
        self.cfa_register = cie.cfa_register
        self.cfa_offset = cie.cfa_offset
        self.cfa_expression = cie.cfa_expression
        self.fp_rule = self._initial_fp_rule
        self.return_rule = self._initial_return_rule
        self.return_signed = cie.return_signed
        self._at = fde.program
        if self.fp == ALL_REGISTERS:
            self.rules = cie.rules.copy()
        if self._remembered:
            self._remembered = []

    def is_initial(self) -> bool:
        """Says whether this row is as at a function's entry."""
        cie = self.fde.cie
        same_cfa = self.cfa_register == cie.cfa_register and self.cfa_offset == cie.cfa_offset
        return (
            same_cfa
            and self.fp_rule == self._initial_fp_rule
            and self.return_rule == self._initial_return_rule
        )

    def expression(self, offset: int) -> bytes:
        reader = self.reader
        reader.at = offset
        reader.end = len(reader.data)
        size = reader.uleb()
        return reader.data[reader.at : reader.at + size]

    def seek(self, vaddr: int) -> None:
        """Moves forward to the row that holds `vaddr`, or to the last row."""
        while self.end <= vaddr and self.end < self.fde.end:
            self.next_row()

    def next_row(self) -> None:
        """Moves to the next row. The commonest instructions are run here, on machine integers."""
        reader, fde = self.reader, self.fde
        data = reader.data
        at: i64 = self._at
        end: i64 = fde.program_end
        self.start = self.end
        while self.end == self.start and at < end:
            opcode: i64 = data[at]
            at += 1
            if opcode >> 6 == 1:  # advance_loc
                self.end += int(opcode & 0x3F) * fde.cie.code_align
            elif opcode == 0x0E and at < end and data[at] < 0x80:  # def_cfa_offset
                self.cfa_offset = data[at]
                at += 1
            elif opcode >> 6 == 2 and at < end and data[at] < 0x80:  # offset
                self._set(opcode & 0x3F, OFFSET - 8 * int(data[at]) * -fde.cie.data_align)
                at += 1
            elif opcode:
                reader.at, reader.end = at, end
                self.execute(reader, opcode)
                at = reader.at
        if self.end == self.start or self.end > fde.end:
            self.end = fde.end
        self._at = at

    def execute(self, reader: Reader, opcode: int) -> None:
        cie = self.fde.cie
        if opcode >= 0xC0:  # restore
            self._restore(opcode & 0x3F)
        elif opcode >= 0x80:  # offset
            self._set(opcode & 0x3F, OFFSET - 8 * reader.uleb() * -cie.data_align)  # As `packed`, but faster.
        elif opcode >= 0x40:  # advance_loc
            self.end += (opcode & 0x3F) * cie.code_align
        elif opcode == 0x0E:  # def_cfa_offset
            self.cfa_offset = reader.uleb()
        elif opcode == 0x0D:  # def_cfa_register
            self.cfa_register = reader.uleb()
        elif opcode == 0x0C:  # def_cfa
            self.cfa_register = reader.uleb()
            self.cfa_offset = reader.uleb()
        elif 0x02 <= opcode <= 0x04:  # advance_loc1, 2 and 4
            self.end += reader.unsigned(1 << opcode - 2) * cie.code_align
        elif opcode == 0x0A:  # remember_state
            if len(self._remembered) >= MAX_REMEMBERED_STATES:
                raise self._over_limit(MAX_REMEMBERED_STATES, "remembered states")
            rules = self.rules.copy() if self.fp == ALL_REGISTERS else self.rules
            self._remembered.append(
                (
                    self.cfa_register,
                    self.cfa_offset,
                    self.cfa_expression,
                    self.fp_rule,
                    self.return_rule,
                    rules,
                    self.return_signed,
                )
            )
        elif opcode == 0x0B:  # restore_state. Unmatched ones occur in assembly; readelf ignores them too.
            if self._remembered:
                state = self._remembered.pop()
                self.cfa_register, self.cfa_offset, self.cfa_expression = state[0], state[1], state[2]
                self.fp_rule, self.return_rule, self.rules = state[3], state[4], state[5]
                self.return_signed = state[6]
        elif opcode:
            self._execute_rare(reader, opcode, cie)

    def _execute_rare(self, reader: Reader, opcode: int, cie: Cie) -> None:
        if opcode == 0x01:  # set_loc
            vaddr = reader.pointer(cie.encoding)
            if vaddr < self.start:
                raise reader.error("DW_CFA_set_loc moves backwards")
            self.end = vaddr
        elif opcode == 0x06:  # restore_extended
            self._restore(reader.uleb())
        elif opcode == 0x0F:  # def_cfa_expression
            self.cfa_register = BY_EXPRESSION
            self.cfa_expression = _skip_expression(reader)
        elif opcode == 0x12:  # def_cfa_sf
            self.cfa_register = reader.uleb()
            self.cfa_offset = reader.sleb() * cie.data_align
        elif opcode == 0x13:  # def_cfa_offset_sf
            self.cfa_offset = reader.sleb() * cie.data_align
        elif opcode == 0x1D:  # MIPS_advance_loc8
            self.end += reader.unsigned(8) * cie.code_align
        elif opcode == 0x2B:  # AARCH64_set_ra_state
            self.return_signed = reader.uleb() != 0
            reader.sleb()
        elif opcode == 0x2E:  # GNU_args_size
            reader.uleb()
        elif opcode in (0x2C, 0x2D):  # AARCH64_negate_ra_state, and its variant with the pc
            self.return_signed = not self.return_signed
        else:
            register = reader.uleb()
            self._set(register, _read_rule(reader, opcode, cie.data_align))
            if len(self.rules) > MAX_REGISTER_RULES:
                raise self._over_limit(MAX_REGISTER_RULES, "register rules")

    def _set(self, register: int, rule: int) -> None:
        if register == self.fp:
            self.fp_rule = rule
        elif register == self.fde.cie.return_column:
            self.return_rule = rule
        if self.fp == ALL_REGISTERS:
            self.rules[register] = rule

    def _restore(self, register: int) -> None:
        self._set(register, self.fde.cie.rules.get(register, 0))

    def _over_limit(self, limit: int, what: str) -> LimitExceeded:
        return LimitExceeded(self.reader.error(f"more {what} than the limit of {limit:,}").message)


def _read_rule(reader: Reader, opcode: int, data_align: int) -> int:
    if opcode == 0x05:  # offset_extended
        return packed(OFFSET, reader.uleb() * data_align)
    if opcode == 0x07:
        return UNDEFINED
    if opcode == 0x08:
        return SAME_VALUE
    if opcode == 0x09:
        return packed(REGISTER, reader.uleb())
    if opcode == 0x10:
        return packed(EXPRESSION, _skip_expression(reader))
    if opcode == 0x11:  # offset_extended_sf
        return packed(OFFSET, reader.sleb() * data_align)
    if opcode == 0x14:
        return packed(VAL_OFFSET, reader.uleb() * data_align)
    if opcode == 0x15:  # val_offset_sf
        return packed(VAL_OFFSET, reader.sleb() * data_align)
    if opcode == 0x16:
        return packed(VAL_EXPRESSION, _skip_expression(reader))
    if opcode == 0x2F:  # GNU_negative_offset_extended
        return packed(OFFSET, -reader.uleb() * data_align)
    raise reader.error(f"unknown call frame instruction {opcode:#x}")


def _skip_expression(reader: Reader) -> int:
    offset = reader.at
    reader.skip(reader.uleb())
    return offset
