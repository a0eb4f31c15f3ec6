"""32-bit Arm. The kernel follows only the APCS frame of `push {fp,ip,lr,pc}; sub fp,ip,#4`:

    r11 - 4    lr, the return address
    r11 - 8    the caller's sp
    r11 - 12   the caller's r11

Literal pools lie among the instructions, so there is no sweeping for calls: all code is tracked.
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.arch.arm.code_steps import FP, LR, SP, arm_step, thumb_step
from unwind_audit.unwind.elf.words import little_word
from unwind_audit.unwind.verdicts.function import Quirk
from unwind_audit.unwind.verdicts.image import Image
from unwind_audit.unwind.verdicts.isa import Isa, any_run_of
from unwind_audit.unwind.verdicts.machine import CALLERS_FP, RETURN_ADDRESS, Machine

# Nops of Arm and of Thumb, lld's filler, and zeros that are not the first half of an Arm instruction.
_PADDING: Final = any_run_of(
    rb"\x00\xf0\x20\xe3|\x00\x00\xa0\xe1|\xaf\xf3\x00\x80|\x00\xbf|\xc0\x46|\xd4\xd4"
    rb"|\x00\x00(?!.[\xe0-\xeb])"
)


class Arm(Isa):
    def __init__(self, image: Image) -> None:
        super().__init__(image, [f"r{n}" for n in range(13)] + ["sp", "lr", "pc"], SP, FP, LR)
        self.alignment = 2
        self.padding = _PADDING
        self.reads_rows = False

    def call_state(self, machine: Machine) -> int:
        return self.record_standing(machine, -12, -4)

    def quirk(self, machine: Machine) -> Quirk:
        if machine.thumb:
            return Quirk.THUMB
        # GCC points r11 at the saved lr, Clang at the saved r11.
        return (
            Quirk.NOT_APCS
            if machine.at(machine.registers[FP]) in (CALLERS_FP, RETURN_ADDRESS)
            else Quirk.NONE
        )

    def looks_like_thumb(self, code: bytes, at: int, vaddr: int) -> bool:
        """Most Arm instructions have the condition "always" in their top four bits."""
        if vaddr & 3 or code[at + 1] == 0xB5:  # push {..., lr}
            return True
        if little_word(code, at) >> 16 == 0xE92D:  # push; or any Thumb instruction, then push.w with lr
            return code[at + 5] >> 5 == 2 and code[at + 7] >> 4 != 0xE
        if little_word(code, at) == 0xE12FFF1E:  # bx lr
            return False
        others = [code[at + n] >> 4 for n in (7, 11, 15)]
        return code[at + 3] >> 4 != 0xE or not (0xE in others or others[0] >> 1 == others[1] >> 1)

    def step(self, machine: Machine, code: bytes, at: int, vaddr: int) -> int:
        if machine.thumb:
            return thumb_step(machine, code, at, vaddr)
        arm_step(machine, little_word(code, at), vaddr)
        return 4


def isa(image: Image) -> Isa:
    return Arm(image)
