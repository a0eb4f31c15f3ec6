"""64-bit Arm.

x29 + 8   x30, the return address
x29       the caller's x29
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.arch.aarch64.decoder import FP, LR, SP, execute
from unwind_audit.unwind.elf.words import little_word, signed
from unwind_audit.unwind.tables.cfi_program import OFFSET, SAME_VALUE, RowCursor, packed, rule_kind
from unwind_audit.unwind.tables.processor import JUMP, NEXT, RETURN
from unwind_audit.unwind.verdicts.image import Image
from unwind_audit.unwind.verdicts.isa import BREAKS, KEEPS, SKIPS, UNSURE, Isa, any_run_of
from unwind_audit.unwind.verdicts.machine import CALLERS_FP, Machine

_BL: Final = 0x25
_ADD_FP_SP: Final = 0x910003FD
_LONGEST_OUTLINED: Final = 16
_LONGEST_PROLOGUE: Final = 256  # Bytes, with the early exits that may come before it.


class Aarch64(Isa):
    def __init__(self, image: Image) -> None:
        super().__init__(image, [f"x{n}" for n in range(31)] + ["sp"], SP, FP, LR)
        self.padding = any_run_of(rb"\x1f\x20\x03\xd5|\x00{4}|\xd4{4}")
        self.has_helpers = True

    def call_state(self, machine: Machine) -> int:
        return self.record_standing(machine, 0, 8)

    def row_call_state(self, row: RowCursor) -> int:
        rule = row.fp_rule
        if not row.return_rule:  # The prologue is not over, so the callee may be an outlined piece of it.
            return UNSURE
        if not rule or rule == SAME_VALUE:
            return SKIPS
        if rule_kind(rule) != OFFSET:
            return UNSURE
        if row.return_rule != rule + packed(0, 8):
            return BREAKS
        # GCC leaves the CFA on sp, and then a record looks like any two saved registers.
        return KEEPS if row.cfa_register == FP and rule == packed(OFFSET, -row.cfa_offset) else UNSURE

    def next_call(self, code: bytes, at: int, end: int) -> int:
        while at < end:
            top = code[at + 3]
            if top & 0xFC == 0x94 or (top & 0xFE == 0xD6 and code[at + 2] == 0x3F):
                return at
            at += 4
        return -1

    def run_helper(self, machine: Machine, target: int) -> bool:
        """Clang's -Oz outlines `mov x29,sp` with the instructions around it."""
        if machine.registers[FP] != CALLERS_FP or not self.is_entered(machine):
            return False
        callee = machine.copy()
        self._run_straight(callee, target)
        if self.call_state(callee) != KEEPS or callee.registers[FP] < machine.registers[SP]:
            return False
        machine.set(FP, callee.registers[FP])
        machine.set(SP, callee.registers[SP])
        return callee.flow == RETURN  # Otherwise it ends in a jump, and this is a call after all.

    def prologue_call_size(self, start: int, site: int) -> int:
        """It also outlines the saving of registers that comes just before `add x29,sp,#N`."""
        if site - start > _LONGEST_PROLOGUE:
            return 0
        code = self.image.code
        at = site - self.image.base
        for later in range(at + 4, at + 20, 4):
            following = little_word(code, later)
            if following >> 26 & 7 == 5 and following >> 26 != _BL:  # A branch or a return.
                break
            if following & 0xFFC003FF == _ADD_FP_SP:
                word = little_word(code, at)
                target = self.image.target(site, 4, site + 4 * signed(word, 26))
                return 4 if word >> 26 == _BL and self._is_straight(target) else 0
        return 0

    def _is_straight(self, target: int) -> bool:
        callee = self.entry(False)
        self._run_straight(callee, target)
        return callee.flow == RETURN and not callee.has_frame()

    def _run_straight(self, machine: Machine, target: int) -> None:
        code = self.image.read(target, 4 * _LONGEST_OUTLINED)
        for at in range(0, len(code) - 3, 4):
            self.step(machine, code, at, target + at)
            if machine.flow != NEXT:
                break

    def _is_erratum_veneer(self, target: int, vaddr: int) -> bool:
        """For Cortex-A53, linkers move an access near the start of a page away, and jump back after it."""
        back = 0x14000000 | (vaddr - target) >> 2 & 0x3FFFFFF
        return self.image.read(target + 4, 4) == back.to_bytes(4, "little")

    def step(self, machine: Machine, code: bytes, at: int, vaddr: int) -> int:
        execute(machine, little_word(code, at), vaddr)
        if machine.flow == JUMP and vaddr & 0xFFF <= 8 and self._is_erratum_veneer(machine.target, vaddr):
            machine.flow = NEXT
        return 4


def isa(image: Image) -> Isa:
    return Aarch64(image)
