"""64-bit Arm.

x29 + 8   x30, the return address
x29       the caller's x29
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.elf.words import little_word, signed
from unwind_audit.unwind.tables.cfi_program import OFFSET, SAME_VALUE, RowCursor, packed
from unwind_audit.unwind.verdicts.image import NOWHERE, Image
from unwind_audit.unwind.verdicts.isa import BREAKS, KEEPS, SKIPS, UNSURE, Isa, any_run_of
from unwind_audit.unwind.verdicts.machine import (
    BRANCH,
    CALL,
    CALLERS_FP,
    INDIRECT,
    JUMP,
    NEXT,
    OTHER,
    RETURN,
    TRAP,
    Machine,
)

_FP: Final = 29
_LINK: Final = 30
_SP: Final = 31  # In most instructions this number means zero instead.
_BL: Final = 0x25
_ADD_FP_SP: Final = 0x910003FD
_LONGEST_OUTLINED: Final = 16
_LONGEST_PROLOGUE: Final = 256  # Bytes, with the early exits that may come before it.


class Aarch64(Isa):
    def __init__(self, image: Image) -> None:
        super().__init__(image, [f"x{n}" for n in range(31)] + ["sp"], _SP, _FP, _LINK)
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
        if rule & 7 != OFFSET:
            return UNSURE
        if row.return_rule != rule + packed(0, 8):
            return BREAKS
        # GCC leaves the CFA on sp, and then a record looks like any two saved registers.
        return KEEPS if row.cfa_register == _FP and rule == packed(OFFSET, -row.cfa_offset) else UNSURE

    def next_call(self, code: bytes, at: int, end: int) -> int:
        while at < end:
            top = code[at + 3]
            if top & 0xFC == 0x94 or (top & 0xFE == 0xD6 and code[at + 2] == 0x3F):
                return at
            at += 4
        return -1

    def run_helper(self, machine: Machine, target: int) -> bool:
        """Clang's -Oz outlines `mov x29,sp` with the instructions around it."""
        if machine.registers[_FP] != CALLERS_FP or not self.is_entered(machine):
            return False
        callee = machine.copy()
        self._run_straight(callee, target)
        if self.call_state(callee) != KEEPS or callee.registers[_FP] < machine.registers[_SP]:
            return False
        machine.set(_FP, callee.registers[_FP])
        machine.set(_SP, callee.registers[_SP])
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
        word = little_word(code, at)
        group = word >> 25 & 15
        if group >> 1 == 5:
            _control(machine, word, vaddr)
            if machine.flow == JUMP and vaddr & 0xFFF <= 8 and self._is_erratum_veneer(machine.target, vaddr):
                machine.flow = NEXT
        elif group & 5 == 4:
            _load_or_store(machine, word)
        elif word & 0xBF800000 == 0x91000000:  # add and sub of an immediate
            amount = (word >> 10 & 0xFFF) << (12 if word & 1 << 22 else 0)
            machine.add(word & 31, word >> 5 & 31, -amount if word & 1 << 30 else amount)
        elif word & 0xFFE0FFE0 == 0xAA0003E0 and word & 31 != _SP:  # mov
            machine.set(word & 31, _value(machine, word >> 16 & 31))
        elif word & 0xBFE00000 == 0x8B200000:  # add and sub of an extended register
            machine.add_unknown(word & 31, word >> 5 & 31)
        elif word & 0xFFA0F800 == 0x04205000:  # addvl, addpl
            machine.add_unknown(word & 31, word >> 16 & 31)
        elif group >> 1 == 4 or group & 7 == 5:
            to_sp = word & 0x9F800000 == 0x92000000 and word >> 29 != 7  # A logical immediate.
            if (word & 31 != _SP or to_sp) and word & 0x1FE00000 != 0x1A400000 and not _is_pac(word):
                machine.set(word & 31, OTHER)
        elif word >> 16 == 0:
            machine.flow = TRAP
        return 4


def _is_pac(word: int) -> bool:
    """A signed or stripped return address is still the return address."""
    return word >> 16 == 0xDAC1


def _value(machine: Machine, register: int) -> int:
    return OTHER if register == _SP else machine.registers[register]


def _control(machine: Machine, word: int, vaddr: int) -> None:
    if word >> 26 & 0x1F == 5:  # b, bl
        machine.go(CALL if word >> 31 else JUMP, vaddr + 4 * signed(word, 26))
    elif word >> 24 == 0x54 or word >> 25 & 0x3F == 0x1A:  # b.cond, cbz
        machine.go(BRANCH, vaddr + 4 * signed(word >> 5, 19))
    elif word >> 25 & 0x3F == 0x1B:  # tbz
        machine.go(BRANCH, vaddr + 4 * signed(word >> 5, 14))
    elif word >> 25 == 0x6B:
        kind = word >> 21 & 7
        machine.go(CALL if kind == 1 else RETURN if kind == 2 else INDIRECT, NOWHERE)
    elif word >> 21 == 0x6A1:  # brk
        machine.flow = TRAP
    elif word >> 20 == 0xD53 and word & 31 != _SP:  # mrs
        machine.set(word & 31, OTHER)


def _load_or_store(machine: Machine, word: int) -> None:
    general = not word & 1 << 26
    form = word >> 27 & 7
    if form == 5:  # A pair.
        scale = (8 if word >> 31 else 4) if general else 4 << (word >> 30)
        address = _indexed(machine, word, signed(word >> 15, 7) * scale, word >> 23 & 3)
        if general:
            whole = word >> 30 == 2
            _access(machine, word & 31, address if whole else OTHER, bool(word & 1 << 22))
            _access(machine, word >> 10 & 31, address + 8 if whole else OTHER, bool(word & 1 << 22))
    elif form == 7:
        if word & 1 << 24:
            address = machine.address(word >> 5 & 31, (word >> 10 & 0xFFF) * 8)
        else:
            address = (
                OTHER if word & 1 << 21 else _indexed(machine, word, signed(word >> 12, 9), word >> 10 & 3)
            )
        whole = word >> 30 == 3
        if general and not (whole and word & 1 << 23):  # That is a prefetch.
            _access(machine, word & 31, address if whole else OTHER, bool(word & 3 << 22))
    elif general and (form == 3 or word & 1 << 22):  # Literal, exclusive and ordered loads.
        _access(machine, word & 31, OTHER, True)


def _indexed(machine: Machine, word: int, offset: int, mode: int) -> int:
    """The address, after writing the base back. Mode 1 is post-indexed, 3 pre-indexed."""
    base = word >> 5 & 31
    address = machine.address(base, 0 if mode == 1 else offset)
    if mode & 1:
        machine.add(base, base, offset)
    return address


def _access(machine: Machine, register: int, address: int, load: bool) -> None:
    if not load:
        machine.store(address, _value(machine, register))
    elif register != _SP:
        machine.set(register, machine.at(address))


def isa(image: Image) -> Isa:
    return Aarch64(image)
