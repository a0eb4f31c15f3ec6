"""Decodes what A64 instructions do to registers, the stack and the pc.

Judging and the reference walk share it.
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.elf.words import signed
from unwind_audit.unwind.tables.processor import BRANCH, CALL, INDIRECT, JUMP, RETURN, TRAP, Processor
from unwind_audit.unwind.verdicts.image import NOWHERE

FP: Final = 29
LR: Final = 30
SP: Final = 31
_ZERO: Final = 31  # What the same number means in most instructions.
_VECTORS_IN_LIST: Final = bytes([4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2, 0, 0, 0, 0, 0])
_POST_INDEXED: Final = 1  # Of the addressing modes, 3 is pre-indexed, and the even ones leave the base alone.


def execute(machine: Processor, word: int, vaddr: int) -> None:
    group = word >> 25 & 15
    rd = word & 31
    if group >> 1 == 5:
        _control(machine, word, vaddr)
    elif group & 5 == 4:
        _load_or_store(machine, word)
    elif word & 0xBF800000 == 0x91000000:  # add and sub of an immediate
        amount = (word >> 10 & 0xFFF) << (12 if word & 1 << 22 else 0)
        machine.add(rd, word >> 5 & 31, -amount if word & 1 << 30 else amount)
    elif word & 0xFFE0FFE0 == 0xAA0003E0 and rd != _ZERO and word >> 16 & 31 != _ZERO:  # mov
        machine.add(rd, word >> 16 & 31, 0)
    elif word & 0xBFE0FC00 == 0x8B206000:  # add and sub of a whole register, with sp
        machine.add_register(rd, word >> 5 & 31, word >> 16 & 31, -1 if word & 1 << 30 else 1)
    elif word & 0xBFE00000 == 0x8B200000:  # add and sub of an extended register
        machine.add_unknown(rd, word >> 5 & 31)
    elif word & 0xFFA0F800 == 0x04205000:  # addvl, addpl
        machine.add_unknown(rd, word >> 16 & 31)
    elif word & 0x7F800000 == 0x52800000 and rd != _ZERO:  # movz
        machine.set_constant(rd, (word >> 5 & 0xFFFF) << 16 * (word >> 21 & 3))
    elif group >> 1 == 4 or group & 7 == 5:
        to_sp = word & 0x9F800000 == 0x92000000 and word >> 29 != 7  # A logical immediate.
        only_compares = word & 0x1FE00000 == 0x1A400000  # ccmp, ccmn
        if (rd != _ZERO or to_sp) and not only_compares and not _is_pac(word):
            machine.clobber(rd)
    elif word >> 16 == 0:  # udf
        machine.flow = TRAP


def _is_pac(word: int) -> bool:
    """Says whether it signs or strips a pointer.

    A signed or stripped return address is still the return address.
    """
    return word >> 16 == 0xDAC1


def _control(machine: Processor, word: int, vaddr: int) -> None:
    if word >> 26 & 0x1F == 5:  # b, bl
        machine.go(CALL if word >> 31 else JUMP, vaddr + 4 * signed(word, 26))
    elif word >> 24 == 0x54 or word >> 25 & 0x3F == 0x1A:  # b.cond, cbz
        machine.go(BRANCH, vaddr + 4 * signed(word >> 5, 19))
    elif word >> 25 & 0x3F == 0x1B:  # tbz
        machine.go(BRANCH, vaddr + 4 * signed(word >> 5, 14))
    elif word >> 25 == 0x6B:
        kind = word >> 21 & 7
        register = word >> 5 & 31
        if kind == 1:  # blr
            machine.go(CALL, NOWHERE)
        elif kind == 2:  # ret; retaa and retab name no register.
            machine.go_via(RETURN, LR if register == _ZERO else register)
        else:
            machine.go_via(INDIRECT, register)
    elif word >> 21 == 0x6A1:  # brk
        machine.flow = TRAP
    elif word >> 20 == 0xD53 and word & 31 != _ZERO:  # mrs
        machine.clobber(word & 31)


def _load_or_store(machine: Processor, word: int) -> None:
    general = not word & 1 << 26
    form = word >> 27 & 7
    first = word & 31
    base = word >> 5 & 31
    if form == 5:  # A pair.
        scale = (8 if word >> 31 else 4) if general else 4 << (word >> 30)
        offset = _write_back(machine, base, signed(word >> 15, 7) * scale, word >> 23 & 3)
        if general:
            whole = word >> 30 == 2
            load = bool(word & 1 << 22)
            if first != base:
                _access(machine, first, base, offset, whole, load)
            _access(machine, word >> 10 & 31, base, offset + 8, whole, load)
            if first == base:  # Last, since a load overwrites the base.
                _access(machine, first, base, offset, whole, load)
    elif form == 7:
        whole = word >> 30 == 3
        is_prefetch = whole and bool(word & 1 << 23)
        offset = 0
        if word & 1 << 24:
            offset = (word >> 10 & 0xFFF) * 8
        elif word & 1 << 21:  # An index register, or an atomic operation.
            whole = False
        else:
            offset = _write_back(machine, base, signed(word >> 12, 9), word >> 10 & 3)
        if general and not is_prefetch:
            _access(machine, first, base, offset, whole, bool(word & 3 << 22))
    elif word & 0xBFBF0000 == 0x0C9F0000:  # ld1, st1 and their kin, post-indexed by the size of their list
        machine.add(base, base, _VECTORS_IN_LIST[word >> 12 & 15] * (16 if word & 1 << 30 else 8))
    elif general and (form == 3 or word & 1 << 22) and first != _ZERO:  # Literal and exclusive loads.
        machine.clobber(first)


def _write_back(machine: Processor, base: int, offset: int, mode: int) -> int:
    """Moves the base if the mode says so. Returns the access's offset from where the base then points."""
    if not mode & 1:
        return offset
    machine.add(base, base, offset)
    return -offset if mode == _POST_INDEXED else 0


def _access(machine: Processor, register: int, base: int, offset: int, whole: bool, load: bool) -> None:
    """Loads or stores a register. Only a `whole` word at a known offset is followed."""
    if register == _ZERO:
        if whole and not load:
            machine.clobber_slot(base, offset)
    elif whole and load:
        machine.load(register, base, offset)
    elif whole:
        machine.store(register, base, offset)
    elif load:
        machine.clobber(register)
