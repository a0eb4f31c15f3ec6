"""Decodes what Power instructions do to registers, the stack and the pc.

Judging and the reference walk share it.
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.elf.words import signed
from unwind_audit.unwind.tables.processor import BRANCH, CALL, INDIRECT, JUMP, RETURN, TRAP, Processor
from unwind_audit.unwind.verdicts.image import NOWHERE

SP: Final = 1
FP: Final = 31
HELD: Final = 33  # No real register: it holds what `stdu` stores while the base moves.
SCV: Final = 0x44000001
_ALWAYS: Final = 0x14  # Bits of a conditional branch's BO field.
_READ_PC: Final = 0x429F0005  # bcl 20,31,.+4
_TRAP: Final = 0x7FE00008
_SPR_LR: Final = 8

_WRITES_RT: Final = 1
_WRITES_RA: Final = 2


def _writes(size: int, rt: list[int], ra: list[int]) -> bytes:
    return bytes([_WRITES_RT * (n in rt) | _WRITES_RA * (n in ra) for n in range(size)])


# Arithmetic and loads write RT. Logic, shifts and the forms that update their base write RA.
_PRIMARY: Final = _writes(
    64,
    rt=[7, 8, 12, 13, 14, 15, 32, 33, 34, 35, 40, 41, 42, 43, 58],
    ra=[20, 21, 23, 24, 25, 26, 27, 28, 29, 30, 33, 35, 37, 39, 41, 43, 45, 49, 51, 53, 55],
)
_ARITHMETIC: Final = [8, 9, 10, 11, 40, 73, 75, 104, 136, 138, 202, 233, 235, 266, 457, 459, 489, 491]
_INDEXED_LOADS: Final = [20, 21, 23, 84, 87, 279, 341, 343, 532, 534, 790]
_LOGIC: Final = [26, 28, 58, 60, 124, 284, 316, 412, 444, 476, 506, 508, 922, 954, 986]
_SHIFTS: Final = [24, 27, 536, 539, 792, 794, 824, 826, 827]
_EXTENDED: Final = _writes(
    1024,
    rt=[*_ARITHMETIC, *_INDEXED_LOADS, 19, 339, *range(15, 1024, 32)],  # mfcr, mfspr, isel
    ra=[*_LOGIC, *_SHIFTS, 51, 115],  # mfvsrd, mfvsrwz
)


def execute(machine: Processor, word: int, vaddr: int, link: int) -> int:
    """Applies the instruction, and returns its size. `link` is the machine's number for the link register."""
    opcode = word >> 26
    rt = word >> 21 & 31
    ra = word >> 16 & 31
    if word in (_READ_PC, SCV):
        machine.clobber(link)
    elif opcode in (16, 18, 19):
        _control(machine, word, vaddr, link)
    elif opcode == 14 and ra:  # addi
        machine.add(rt, ra, signed(word, 16))
    elif opcode == 24 and not word & 0xFFFF:  # ori of nothing, which is also nop
        machine.add(ra, rt, 0)
    elif opcode == 58 and ra and not word & 3:  # ld
        machine.load(rt, ra, signed(word, 16))
    elif opcode == 62 and ra and word & 3 == 1:  # stdu
        machine.add(HELD, rt, 0)
        machine.add(ra, ra, signed(word & ~3, 16))
        machine.store(HELD, ra, 0)
    elif opcode == 62 and ra:  # std
        machine.store(rt, ra, signed(word & ~3, 16))
    elif word in (0, _TRAP):
        machine.flow = TRAP
    elif opcode == 31:
        _extended(machine, word >> 1 & 0x3FF, rt, ra, word >> 11 & 31, link)
    else:
        _clobber(machine, _PRIMARY[opcode], rt, ra)
    return 8 if opcode == 1 else 4  # A prefix.


def is_call(word: int) -> bool:
    if not word & 1 or word == _READ_PC:
        return False
    return word >> 26 in (16, 18) or (word >> 26 == 19 and word >> 1 & 0x1FF == 16)


def _control(machine: Processor, word: int, vaddr: int, link: int) -> None:
    """Executes a branch. A conditional return is given as going on."""
    opcode = word >> 26
    always = opcode == 18 or word >> 21 & _ALWAYS == _ALWAYS
    target = NOWHERE if opcode == 19 else vaddr + signed(word & ~3, 26 if opcode == 18 else 16)
    if is_call(word):
        machine.go(CALL, target)
    elif opcode != 19:
        machine.go(JUMP if always else BRANCH, target)
    elif always and word >> 1 & 0x1FF == 16:  # bctr, blr
        machine.go_via(INDIRECT if word & 0x400 else RETURN, link)


def _extended(machine: Processor, operation: int, rt: int, ra: int, rb: int, link: int) -> None:
    if operation == 444 and rt == rb:  # mr
        machine.add(ra, rt, 0)
    elif operation == 181:  # stdux
        machine.add(HELD, rt, 0)
        machine.clobber(ra)
        machine.store(HELD, ra, 0)
    elif operation == 339 and ra == _SPR_LR and not rb:  # mflr
        machine.add(rt, link, 0)
    elif operation == 467 and ra == _SPR_LR and not rb:  # mtlr
        machine.add(link, rt, 0)
    else:
        _clobber(machine, _EXTENDED[operation], rt, ra)


def _clobber(machine: Processor, writes: int, rt: int, ra: int) -> None:
    if writes & _WRITES_RT:
        machine.clobber(rt)
    if writes & _WRITES_RA:
        machine.clobber(ra)
