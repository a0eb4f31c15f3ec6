"""Judges code for 32-bit Arm. The kernel follows only the frame of `push {fp,ip,lr,pc}; sub fp,ip,#4`:

    r11 - 4    lr, the return address
    r11 - 8    the caller's sp
    r11 - 12   the caller's r11

Literal pools lie among the instructions, so there is no sweeping for calls: all code is tracked.
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.arch.arm.decoder import (
    ALWAYS,
    FP,
    LR,
    SP,
    execute_a32,
    execute_thumb,
    it_block_length,
    switch_entry_size,
)
from unwind_audit.unwind.elf.words import little_word
from unwind_audit.unwind.tables.processor import BRANCH, CALL, INDIRECT, JUMP, NEXT, TABLE
from unwind_audit.unwind.verdicts.function import Quirk
from unwind_audit.unwind.verdicts.image import Image
from unwind_audit.unwind.verdicts.isa import Isa, any_run_of
from unwind_audit.unwind.verdicts.machine import CALLERS_FP, OTHER, RETURN_ADDRESS, Machine

_MAX_CASES: Final = 4096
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
        return self.record_state(machine, -12, -4)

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
        """Guesses the instruction set.

        Most Arm instructions have the condition "always" in their top four bits.
        """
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
            return _thumb_step(machine, code, at, vaddr)
        word = little_word(code, at)
        if word >> 28 >= ALWAYS:
            execute_a32(machine, word, vaddr)
        elif word & 0x0FFFFFF0 in (0x079FF100, 0x008FF100):  # ldrls or addls to pc: a switch.
            machine.flow = INDIRECT
        else:
            executed = machine.copy()
            execute_a32(executed, word, vaddr)
            _merge_conditional(machine, executed)
        return 4


def _thumb_step(machine: Machine, code: bytes, at: int, vaddr: int) -> int:
    first, second = code[at] | code[at + 1] << 8, code[at + 2] | code[at + 3] << 8
    if machine.conditional:
        machine.conditional -= 1
        executed = machine.copy()
        size = execute_thumb(executed, first, second, vaddr)
        _merge_conditional(machine, executed)
        return size
    machine.conditional = it_block_length(first)
    size = execute_thumb(machine, first, second, vaddr)
    if entry_size := switch_entry_size(first, second):
        _read_switch(machine, code, at + size, vaddr + size, entry_size)
    return size


def _merge_conditional(machine: Machine, executed: Machine) -> None:
    """Keeps what a conditional instruction means for the path that goes on. The rest may be an epilogue."""
    machine.go(CALL if executed.flow == CALL else BRANCH if executed.flow == JUMP else NEXT, executed.target)
    machine.mark_data(executed.literal, executed.literal_size)
    if executed.flow == NEXT and executed.written >> FP & 1 and executed.registers[FP] == OTHER:
        machine.clobber(FP)


def _read_switch(machine: Machine, code: bytes, at: int, table: int, entry_size: int) -> None:
    """Reads the table of tbb or tbh, which ends where its first case begins."""
    cases: list[int] = []
    size = 0
    limit = min(_MAX_CASES * entry_size, len(code) - at - 1)
    while size < limit:
        distance = 2 * (code[at + size] | (code[at + size + 1] << 8 if entry_size == 2 else 0))
        size += entry_size
        if distance < size:
            break
        cases.append(table + distance)
        limit = min(limit, distance)
    machine.flow = TABLE
    machine.cases = cases
    machine.mark_data(table, size)


def isa(image: Image) -> Isa:
    return Arm(image)
