"""Judges code for 64-bit Arm, whose frame record has this layout:

x29 + 8   x30, the return address
x29       the caller's x29
"""

# Hot: compiled by mypyc.

import re
from typing import Final

from unwind_audit.unwind.arch.aarch64.decoder import FP, LR, SP, execute
from unwind_audit.unwind.arch.aarch64.outliner import LONGEST_ROUTINE, guards_link, is_outlined
from unwind_audit.unwind.elf.words import little_word, signed
from unwind_audit.unwind.tables.cfi_program import OFFSET, SAME_VALUE, RowCursor, packed, rule_kind
from unwind_audit.unwind.tables.processor import JUMP, NEXT, RETURN
from unwind_audit.unwind.verdicts.function import FrameStyle, Function
from unwind_audit.unwind.verdicts.image import Image
from unwind_audit.unwind.verdicts.isa import BREAKS, KEEPS, SKIPS, UNSURE, Isa, any_run_of
from unwind_audit.unwind.verdicts.machine import CALLERS_FP, RETURN_ADDRESS, Machine

_BL: Final = 0x25
_SIGNING_HINTS: Final = 0xD503231F  # paciasp, autiasp, and their forms with the other key or with zero.
_SIGNS_X30: Final = 0xDAC103FE  # pacia x30, sp; pacib, autia and autib.
_ADD_FP_SP: Final = 0x910003FD
# getauxval(AT_HWCAP): x0 = 16, and soon a call.
_ASKS_FOR_HWCAP: Final = re.compile(rb"\x00\x02\x80[\x52\xd2](?:....){0,3}?...[\x94-\x97]", re.DOTALL)
_LONGEST_PROLOGUE: Final = 256  # Bytes, with the early exits that may come before it.


class Aarch64(Isa):
    def __init__(self, image: Image) -> None:
        super().__init__(image, [f"x{n}" for n in range(31)] + ["sp"], SP, FP, LR)
        self.padding = any_run_of(rb"\x1f\x20\x03\xd5|\x00{4}|\xd4{4}|\xcc{4}")
        self.has_helpers = True
        self.spare = 1 << 27 | 1 << 28  # LLVM takes x29 last of all, and GCC never does.

    def call_state(self, machine: Machine) -> int:
        return self.record_state(machine, 0, 8)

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

    def may_take_register(self, code: bytes, at: int, end: int, has_record: bool) -> bool:
        while at < end:
            if code[at] & 31 == FP:
                return True
            at += 4
        return False

    def saves_out_of_order(self, code: bytes, at: int, end: int) -> bool:
        """Looks for x29 among registers that are saved in ascending pairs.

        GCC saves x29 only to link a record. LLVM has other uses, but pairs x20 before x19.
        """
        saves_fp = ascends = False
        for place in range(at, min(end, at + _LONGEST_PROLOGUE), 4):
            word = little_word(code, place)
            if word & 0xFE4003E0 == 0xA80003E0:  # stp of x registers, at sp
                first, second = word & 31, word >> 10 & 31
                saves_fp = saves_fp or FP in (first, second)
                ascends = ascends or 19 <= first < second <= FP
            elif word & 0xFE407FFF == 0x6C0027E8:  # stp d8,d9
                ascends = True
        return saves_fp and ascends

    def frame_style(self, function: Function, row: RowCursor) -> FrameStyle:
        """Looks for x30 saved without x29.

        Assembly saves x29 along with x30. A compiler that omits the record saves x30 without it.
        """
        while row.end < row.fde.end:
            row.next_row()
            if row.return_rule and row.rules.get(19) and not row.rules.get(FP):
                return FrameStyle.COMPILER
        return FrameStyle.ANYONE

    def saves_record(self, machine: Machine) -> bool:
        slots = machine.slots
        return any(slots[at] == CALLERS_FP and machine.at(at + 8) == RETURN_ADDRESS for at in slots)

    def is_runtime(self, functions: list[Function], index: int) -> bool:
        function = functions[index]
        if function.at_fault:
            return is_outlined(self.image, functions, index)
        return function.size == 8 and not function.in_table and self._holds_veneer(function.start)

    def probes_processor(self, code: bytes) -> bool:
        return _ASKS_FOR_HWCAP.search(code) is not None

    def run_helper(self, machine: Machine, target: int) -> bool:
        """Applies a callee that sets up the frame record.

        Clang's -Oz outlines `mov x29,sp` with the instructions around it.
        """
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
        """Recognises what Clang outlines from leaves, and from the saves before `add x29,sp,#N`."""
        code = self.image.code
        at = site - self.image.base
        if site > start and guards_link(little_word(code, at - 4), little_word(code, at + 4)):
            return self._size_if_outlined(site)
        if site - start > _LONGEST_PROLOGUE:
            return 0
        for later in range(at + 4, at + 20, 4):
            following = little_word(code, later)
            if following >> 26 & 7 == 5 and following >> 26 != _BL:  # A branch or a return.
                break
            if following & 0xFFC003FF == _ADD_FP_SP:
                return self._size_if_outlined(site)
        return 0

    def _size_if_outlined(self, site: int) -> int:
        word = little_word(self.image.code, site - self.image.base)
        target = self.image.target(site, 4, site + 4 * signed(word, 26))
        return 4 if word >> 26 == _BL and self._is_straight(target) else 0

    def _is_straight(self, target: int) -> bool:
        callee = self.entry(False)
        self._run_straight(callee, target)
        return callee.flow == RETURN and not callee.has_frame()

    def _run_straight(self, machine: Machine, target: int) -> None:
        code = self.image.read(target, LONGEST_ROUTINE)
        for at in range(0, len(code) - 3, 4):
            self.step(machine, code, at, target + at)
            if machine.flow != NEXT:
                break

    def _is_erratum_veneer(self, target: int, vaddr: int) -> bool:
        """Says whether a jump leads to a veneer.

        For Cortex-A53, linkers move an access near the start of a page away, and jump back after it.
        """
        back = 0x14000000 | (vaddr - target) >> 2 & 0x3FFFFFF
        return self.image.read(target + 4, 4) == back.to_bytes(4, "little")

    def _holds_veneer(self, start: int) -> bool:
        """Says whether its second instruction leads back to just after a jump to its first."""
        back = int.from_bytes(self.image.read(start + 4, 4), "little")
        origin = start + 4 * signed(back, 26)
        jump = 0x14000000 | (start - origin) >> 2 & 0x3FFFFFF
        return back >> 26 == 5 and self.image.read(origin, 4) == jump.to_bytes(4, "little")

    def step(self, machine: Machine, code: bytes, at: int, vaddr: int) -> int:
        word = little_word(code, at)
        execute(machine, word, vaddr)
        is_hint = word & 0xFFFFFF1F == _SIGNING_HINTS
        if is_hint or word & 0xFFFFEBFF == _SIGNS_X30:
            machine.return_signed = not word & (0x80 if is_hint else 0x1000)  # The bit means "aut".
            machine.written |= 1 << SP  # So that the verifier compares the next row.
        if machine.flow == JUMP and vaddr & 0xFFF <= 8 and self._is_erratum_veneer(machine.target, vaddr):
            machine.flow = NEXT
        return 4


def isa(image: Image) -> Isa:
    return Aarch64(image)
