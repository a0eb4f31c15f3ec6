"""Holds the registers of a frame, and turns them by a step into its caller's."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.errors import MalformedInput
from unwind_audit.unwind.architecture import Architecture, ChainKind
from unwind_audit.unwind.elf.words import word_at
from unwind_audit.unwind.perf.sample import REGISTER_OFFSETS, Sample
from unwind_audit.unwind.tables.cfi import RegisterRule
from unwind_audit.unwind.tables.cfi_program import (
    BY_EXPRESSION,
    EXPRESSION,
    NO_CFA,
    OFFSET,
    REGISTER,
    SAME_VALUE,
    UNDEFINED,
    VAL_OFFSET,
)
from unwind_audit.unwind.tables.expression import Evaluator
from unwind_audit.unwind.tables.step import Step
from unwind_audit.unwind.walks.address_info import AddressInfo
from unwind_audit.unwind.walks.convention import Convention

# A value is never negative. These stand for one that is unknown, and say why.
NOT_RECORDED: Final = -1
NOT_CAPTURED: Final = -2
NOT_DESCRIBED: Final = -3
MAX_EXPRESSIONS: Final = 4096  # In one walk.
_ALL_ONES: Final = 0xFFFF_FFFF_FFFF_FFFF


class Layout:
    """Holds an architecture's convention, in the form that the inner loops want."""

    def __init__(self, arch: Architecture, convention: Convention) -> None:
        self.word_size = arch.word_size
        self.big_endian = arch.big_endian
        self.follows_sp = arch.chain_kind is ChainKind.BACKCHAIN
        self.columns = list(convention.columns.items())
        self.pc_index = convention.pc_index
        self.sp_index = convention.columns[convention.sp]
        self.fp_index = convention.columns[convention.fp]
        self.sp = convention.sp
        self.fp = convention.fp
        self.pc_column = convention.pc_column
        self.cfa_bias = convention.cfa_bias
        self.pops_silently = convention.pops_silently
        self.address_bits = list(convention.address_bits)
        self.mode_bit = convention.mode_bit

    def recorded(self, sample: Sample, index: int) -> int:
        """Returns a sampled register. Of a 32-bit task's, only the low half counts: MIPS extends the sign."""
        at = REGISTER_OFFSETS.of(sample.register_mask, index)
        return NOT_RECORDED if at < 0 else word_at(sample.registers, at, self.word_size, False)

    def all_recorded(self, sample: Sample) -> dict[int, int]:
        values: dict[int, int] = {}
        for column, index in self.columns:
            value = self.recorded(sample, index)
            # x86 reports all ones for the registers that it did not save on entry to the kernel.
            if value != NOT_RECORDED and (value != _ALL_ONES or column == self.fp):
                values[column] = value
        return values


class Shortcut:
    """Holds a step cut down to sp, fp and the return address, which is all that most frames need.

    `to_sp` leads from sp or fp to the caller's sp. Slots are offsets from the caller's sp.
    """

    def __init__(self, place: AddressInfo, layout: Layout | None) -> None:
        self.place = place
        self.usable = False
        self.from_fp = False
        self.to_sp = 0
        self.return_slot = 0
        self.restores_fp = False
        self.fp_slot = 0
        self.restores_sp = False
        self.sp_slot = 0
        step = place.step
        if step is not None and layout is not None and not place.doubtful and not step.signal_frame:
            self.usable = self._cut_down(step, layout)

    def _cut_down(self, step: Step, layout: Layout) -> bool:
        if step.cfa_register not in (layout.sp, layout.fp) or step.return_column not in step.rules:
            return False
        self.from_fp = step.cfa_register == layout.fp
        self.to_sp = step.cfa_offset - layout.cfa_bias
        for column in (step.return_column, layout.fp, layout.sp):
            rule = step.rules.get(column)
            if rule is None or (rule.kind == SAME_VALUE and column == layout.fp):
                continue
            offset = rule.value + layout.cfa_bias
            if rule.kind != OFFSET:
                return False
            if column == step.return_column:
                self.return_slot = offset
            elif column == layout.fp:
                self.restores_fp = True
                self.fp_slot = offset
            else:
                self.restores_sp = True
                self.sp_slot = offset
        return True


class Registers:
    """Holds every register of the frame at `depth`."""

    def __init__(self, sample: Sample, layout: Layout) -> None:
        self.depth = 0
        self.missed = 0  # From the dump's start to the last address that it did not hold.
        self._layout = layout
        self._values = layout.all_recorded(sample)
        self._stack = sample.stack
        self._expressions = 0
        self._base = self.get(layout.sp)

    def get(self, column: int) -> int:
        return self._values.get(column, NOT_RECORDED)

    def load(self, address: int, size: int) -> int:
        at = address - self._base
        if at < 0 or at + size > len(self._stack):
            self.missed = at
            return NOT_CAPTURED
        if size == self._layout.word_size:
            return word_at(self._stack, at, size, self._layout.big_endian)
        return int.from_bytes(self._stack[at : at + size], "big" if self._layout.big_endian else "little")

    def unwind(self, step: Step, pc: int) -> int:
        """Moves to the caller's frame, and returns its address."""
        layout = self._layout
        self.depth += 1
        if layout.pc_column >= 0:
            self._values[layout.pc_column] = pc
        cfa = self._cfa(step)
        if cfa < 0:
            return cfa
        caller = self._values.copy()
        caller[layout.sp] = max(cfa - layout.cfa_bias, 0)
        for column, rule in step.rules.items():
            if rule.kind != SAME_VALUE and (rule.kind != UNDEFINED or column != layout.sp):
                caller[column] = self._recover(column, rule, cfa)
        # s390x leaves park it in a floating-point register, of which a sample can hold a stale copy.
        parked = layout.follows_sp and layout.sp in step.rules and step.rules[layout.sp].kind == REGISTER
        if parked or caller[layout.sp] == NOT_RECORDED:
            caller[layout.sp] = max(cfa - layout.cfa_bias, 0)
        address = caller.get(step.return_column, NOT_RECORDED)
        if step.return_column == layout.pc_column and step.return_column not in step.rules:
            address = NOT_DESCRIBED
        # The call overwrote the link register, so the caller needs a rule of its own for it.
        if not step.signal_frame:
            caller[step.return_column] = NOT_DESCRIBED
        self._values = caller
        return address

    def _cfa(self, step: Step) -> int:
        if step.cfa_register == BY_EXPRESSION:
            return self._evaluate(step.cfa_expression, [])
        if step.cfa_register == NO_CFA:
            return NOT_DESCRIBED
        base = self.get(step.cfa_register)
        return base if base < 0 else max(base + step.cfa_offset, 0)

    def _recover(self, column: int, rule: RegisterRule, cfa: int) -> int:
        layout = self._layout
        if rule.kind == OFFSET:
            if layout.pops_silently and cfa + rule.value < self.get(layout.sp) and column != layout.pc_column:
                return self.get(column)
            return self.load(cfa + rule.value, layout.word_size)
        if rule.kind == REGISTER:
            return self.get(rule.value)
        if rule.kind == VAL_OFFSET:
            return max(cfa + rule.value, 0)
        if rule.kind == UNDEFINED:
            return NOT_DESCRIBED
        value = self._evaluate(rule.expression, [cfa])
        return self.load(value, layout.word_size) if rule.kind == EXPRESSION and value >= 0 else value

    def _evaluate(self, code: bytes, stack: list[int]) -> int:
        layout = self._layout
        self._expressions += 1
        if self._expressions > MAX_EXPRESSIONS:
            return NOT_DESCRIBED
        try:
            return Evaluator(layout.word_size, layout.big_endian, self.get, self.load).evaluate(code, stack)
        except MalformedInput:
            self._expressions = MAX_EXPRESSIONS  # The table is not to be trusted with more.
            return NOT_DESCRIBED
