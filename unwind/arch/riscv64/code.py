"""Judges code for 64-bit RISC-V, whose frame record has this layout:

s0 - 8    ra, the return address
s0 - 16   the caller's s0
"""

# Hot: compiled by mypyc.

import re
from typing import Final

from unwind_audit.unwind.arch.riscv64.decoder import AUIPC, FP, JAL, JALR, RA, SP, execute
from unwind_audit.unwind.elf.words import little_word, signed
from unwind_audit.unwind.tables.cfi_program import OFFSET, SAME_VALUE, RowCursor, packed
from unwind_audit.unwind.tables.processor import CALL, JUMP, NEXT
from unwind_audit.unwind.verdicts.function import FrameStyle, Function
from unwind_audit.unwind.verdicts.image import NOWHERE, Image
from unwind_audit.unwind.verdicts.isa import BREAKS, KEEPS, SKIPS, UNSURE, Isa, any_run_of
from unwind_audit.unwind.verdicts.machine import CALLERS_FP, ENTRY_SP, LOWEST_STACK, RETURN_ADDRESS, Machine

_ALTERNATE_LINK: Final = 5
_NAMES: Final = (
    "zero ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6"
)
_JR_T0: Final = 0x00028067
_C_JR_T0: Final = 0x8282
_LONGEST_OUTLINED: Final = 128
_MILLICODE_MARK: Final = (
    ENTRY_SP + 8
)  # A slot of the caller's, which notes that __riscv_save_N made the frame.

_READS_ROUNDING_MODE: Final = re.compile(rb"[\x73\xf3][\x20-\x2f]\x20\x00")  # frrm


class Riscv64(Isa):
    def __init__(self, image: Image) -> None:
        super().__init__(image, _NAMES.split(), SP, FP, RA)
        self.alignment = 2
        self.padding = any_run_of(rb"\x13\x00\x00\x00|[\x00\x01]\x00")
        self.spare = 0xF << 28  # t3 to t6

    def call_state(self, machine: Machine) -> int:
        if machine.at(_MILLICODE_MARK) == RETURN_ADDRESS and machine.registers[FP] > LOWEST_STACK:
            return UNSURE
        return self.record_state(machine, -16, -8)

    def sample_state(self, machine: Machine) -> int:
        """Accepts a leaf's short record too.

        In a leaf GCC may save only s0, where the return address belongs. The kernel allows for that.
        """
        fp = machine.registers[FP]
        return KEEPS if fp == ENTRY_SP and machine.at(fp - 8) == CALLERS_FP else self.call_state(machine)

    def may_take_register(self, code: bytes, at: int, end: int, has_record: bool) -> bool:
        while at < end:
            word = little_word(code, at)
            if word >> 7 & 31 == FP or (word & 3 == 0 and word >> 2 & 7 == 0):  # Either form of rd.
                return True
            at += 4 if word & 3 == 3 else 2
        return False

    def row_call_state(self, row: RowCursor) -> int:
        rule = row.fp_rule
        if not rule or rule == SAME_VALUE:
            return SKIPS
        # The CFA lies above s0 by the registers that a variadic function saves.
        linked = rule == packed(OFFSET, -row.cfa_offset - 16) and row.return_rule == rule + packed(0, 8)
        return KEEPS if linked and row.cfa_register == FP else BREAKS

    def frame_style(self, function: Function, row: RowCursor) -> FrameStyle:
        """Looks at where s0 is saved.

        Compilers save ra at the top of the frame, and s0 right below it or in its place.
        """
        while row.end < row.fde.end:
            row.next_row()
            if row.rules.get(FP) == packed(OFFSET, -16 if row.return_rule else -8):
                return FrameStyle.COMPILER
        return FrameStyle.ANYONE

    def looks_like_libgcc(self, code: bytes) -> bool:
        return _READS_ROUNDING_MODE.search(code) is not None

    def next_call(self, code: bytes, at: int, end: int) -> int:
        while at < end:
            word = little_word(code, at)
            if word & 0xFFF in (RA << 7 | JAL, RA << 7 | JALR):
                return at
            if word & 0xF07F == 0x9002 and word & 0xF80:  # c.jalr
                return at
            at += 4 if word & 3 == 3 else 2
        return -1

    def step(self, machine: Machine, code: bytes, at: int, vaddr: int) -> int:
        word = little_word(code, at)
        size = execute(machine, word, vaddr)
        if word & 0x7F == JALR:
            target = self._far_target(code, at, vaddr, word >> 15 & 31)
            if target != NOWHERE:
                machine.go(CALL if machine.flow == CALL else JUMP, target)
            self._follow_other_link(machine, word >> 7 & 31, target)
        elif word & 0x7F == JAL and word >> 7 & 31 > RA:
            self._follow_other_link(machine, word >> 7 & 31, self.image.target(vaddr, 4, machine.target))
        return size

    def _follow_other_link(self, machine: Machine, link: int, target: int) -> None:
        """Applies a routine that returns through t0.

        A routine that is linked through another register than ra comes back, and is no call.
        """
        if link <= RA:
            return
        machine.flow = NEXT
        if link == _ALTERNATE_LINK and not self._run_outlined(machine, target) and not machine.has_frame():
            machine.put(ENTRY_SP - 8, machine.registers[RA])  # So it is that of -msave-restore.
            machine.put(_MILLICODE_MARK, RETURN_ADDRESS)
            machine.clobber(SP)

    def _run_outlined(self, machine: Machine, target: int) -> bool:
        """Applies an outlined routine, and says whether it is one.

        Clang's -Oz moves straight runs of code, even of prologues, to routines that return through t0.
        """
        code = self.image.read(target, _LONGEST_OUTLINED) + bytes(4)
        callee = machine.copy()
        at = 0
        while at + 4 < len(code) and callee.flow == NEXT and callee.stack_bases == machine.stack_bases:
            word = little_word(code, at)
            if word == _JR_T0 or word & 0xFFFF == _C_JR_T0:
                machine.adopt(callee)
                return True
            if word & 0x7F in (JAL, JALR):
                break
            at += self.step(callee, code, at, target + at)
        return False

    def _far_target(self, code: bytes, at: int, vaddr: int, base: int) -> int:
        """Returns the target of a jalr that follows its auipc, which is what an object file relocates."""
        upper = little_word(code, at - 4) if at >= 4 else 0
        if upper & 0xFFF != base << 7 | AUIPC:
            return NOWHERE
        distance = signed(upper & ~0xFFF, 32) + signed(little_word(code, at) >> 20, 12)
        return self.image.target(vaddr - 4, 4, vaddr - 4 + distance)


def isa(image: Image) -> Isa:
    return Riscv64(image)
