"""Judges code for IBM Z. CFI is the same with and without -mbackchain, so only the code tells.

r15 + 152   the back chain with -mpacked-stack, where the kernel does not look
r15         the back chain: the caller's r15
"""

# Hot: compiled by mypyc.

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Final

from unwind_audit.unwind.elf.words import big_word, signed
from unwind_audit.unwind.tables.cfi_program import RowCursor
from unwind_audit.unwind.tables.processor import BRANCH, CALL, INDIRECT, JUMP, RETURN, TRAP
from unwind_audit.unwind.verdicts.function import FrameStyle, Function, Quirk
from unwind_audit.unwind.verdicts.image import NOWHERE, Image
from unwind_audit.unwind.verdicts.isa import BREAKS, KEEPS, Isa, any_run_of
from unwind_audit.unwind.verdicts.machine import ENTRY_SP, LOWEST_STACK, OTHER, RETURN_ADDRESS, Machine

if TYPE_CHECKING:
    from mypy_extensions import i64

_FRAME_POINTER: Final = 11
_LINK: Final = 14
_SP: Final = 15
_F0: Final = 16  # Leaves park general registers in floating-point ones.
_DWARF_FLOATING: Final = bytes([0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15])
_PACKED_CHAIN: Final = 152
_ALWAYS: Final = 15
_SIZES: Final = bytes([2, 4, 4, 6])  # By the top two bits.
# Nops; and the mvc, clc and xc of one byte that LLVM leaves after a function, as patterns for `exrl`.
_PADDING: Final = any_run_of(
    rb"\x07[\x00\x07]|\x47\x00\x00\x00|\xc0\x04\x00{4}|\x00\x00|[\xd2\xd5\xd7]\x00.{4}"
)
_AFTER_MCOUNT: Final = bytes.fromhex("e3e0f0080004")  # lg %r14,8(%r15)
# lgr %r11,%r15, and at once r2 goes into the frame, perhaps by way of another register.
_UNOPTIMISED: Final = re.compile(
    rb"\xb9\x04\x00\xbf(?:\xe3\x20[\xb0-\xbf]..\x24|(?:\xb9\x04\x00\x12|\x18\x02)?[\x50\x42][\x00\x10\x20][\xb0-\xbf])",
    re.DOTALL,
)
_LONGEST_PROLOGUE: Final = 48  # Bytes.
_WIDE_DIVISION: Final = re.compile(rb"\xb9\x83\x00.(?:..){1,200}?\xb9\x87\x00", re.DOTALL)  # flogr; dlgr
# Last bytes of the E3 opcodes that load or compute a whole register.
_E3_WRITES: Final = bytes.fromhex("02 0c 14 15 16 17 18 19 1a 1b 77 80 81 82 90 91")
_B9_ADJUSTS: Final = bytes.fromhex("08 09 0a 0b 80 e4 e8 e9 ea eb")  # add, subtract, and
_MAY_MOVE_SP: Final = bytes.fromhex("41 a7 b9 c2 e3 ec")  # la, aghi, lgr and sgr, agfi, lay and lg, aghik
_RELATIVE_COMPARES: Final = bytes.fromhex("44 45 64 65 76 77 7c 7d 7e 7f")  # Of the EC opcodes.


class S390x(Isa):
    def __init__(self, image: Image) -> None:
        super().__init__(image, [f"{kind}{n}" for kind in "rf" for n in range(16)], _SP, _SP, _LINK)
        self.alignment = 2
        self.padding = _PADDING
        self.frame_register = _FRAME_POINTER
        self.cfa_bias = 160

    def dwarf_name(self, register: int) -> str:
        return f"f{_DWARF_FLOATING[register - _F0]}" if _F0 <= register < _F0 + 16 else f"r{register}"

    def call_state(self, machine: Machine) -> int:
        # Any stack address will do: after a probing loop we no longer know the frame's size. Go stores its
        # return address here with the same instruction.
        return KEEPS if machine.at(machine.registers[_SP]) > LOWEST_STACK else BREAKS

    def quirk(self, machine: Machine) -> Quirk:
        sp = machine.registers[_SP]
        # The caller's r15 is there as the chain, and again among the registers saved just below the caller's.
        if (
            machine.at(sp + _PACKED_CHAIN) > LOWEST_STACK
            and machine.at(ENTRY_SP + _PACKED_CHAIN - 8) == ENTRY_SP
        ):
            return Quirk.PACKED_STACK
        return Quirk.FRAME_POINTER_ONLY if machine.registers[_FRAME_POINTER] == sp else Quirk.NONE

    def frame_style(self, function: Function, row: RowCursor) -> FrameStyle:
        """Looks for a rule for r15.

        Compilers say in their CFI where the caller's r15 is. Assembly that says so stores the chain.
        """
        while row.end < row.fde.end and not row.rules.get(_SP):
            row.next_row()
        return FrameStyle.COMPILER if row.rules.get(_SP) else FrameStyle.ANYONE

    def is_unoptimised(self, code: bytes, at: int, end: int) -> bool:
        return _UNOPTIMISED.search(code, at, min(end, at + _LONGEST_PROLOGUE)) is not None

    def looks_like_libgcc(self, code: bytes) -> bool:
        return _WIDE_DIVISION.search(code) is not None

    def prologue_call_size(self, start: int, site: int) -> int:
        at = site - self.image.base
        return 6 if self.image.code[at] == 0xC0 and self.image.code.startswith(_AFTER_MCOUNT, at + 6) else 0

    def may_take_register(self, code: bytes, at: int, end: int, has_record: bool) -> bool:
        while at < end:
            opcode = code[at]
            if code[at + (3 if opcode == 0xB9 else 1)] >> 4 == _SP and opcode in _MAY_MOVE_SP:
                return True
            at += _SIZES[opcode >> 6]
        return False

    def next_call(self, code: bytes, at: int, end: int) -> int:
        return _next_call(code, at, end)

    def step(self, machine: Machine, code: bytes, at: int, vaddr: int) -> int:
        opcode = code[at]
        second = code[at + 1]
        if _is_call(opcode, second):
            machine.go(CALL, _relative(code, at, vaddr) if opcode in (0xA7, 0xC0) else NOWHERE)
        elif opcode in (0xA7, 0xC0) and 4 <= second & 15 <= (7 if opcode == 0xA7 else 4):
            _branch(machine, second, _relative(code, at, vaddr))
        elif opcode in (0x07, 0x47) and second >> 4 == _ALWAYS and (opcode == 0x47 or second & 15):
            machine.flow = RETURN if second == 0xFE and opcode == 0x07 and _may_return(machine) else INDIRECT
        elif opcode in (0x84, 0x85) or (opcode == 0xEC and code[at + 5] in _RELATIVE_COMPARES):
            machine.go(BRANCH, _relative(code, at, vaddr))
        elif opcode == 0:
            machine.flow = TRAP
        else:
            _compute(machine, code, at)
        return _SIZES[opcode >> 6]


def _next_call(code: bytes, at: i64, end: i64) -> i64:
    while at < end:
        opcode: i64 = code[at]
        if _is_call(opcode, code[at + 1]):
            return at
        at += _SIZES[opcode >> 6]
    return -1


def _is_call(opcode: i64, second: i64) -> bool:
    """Says whether it is a brasl, bras, basr or bas that links r14."""
    if second >> 4 != _LINK:
        return False
    return (
        (second == 0xE5 and opcode in (0xC0, 0xA7)) or (opcode == 0x0D and second != 0xE0) or opcode == 0x4D
    )


def _may_return(machine: Machine) -> bool:
    """Says whether `br %r14` can be a return here.

    While its frame stands, Clang's code may use r14 to jump to a case of a switch.
    """
    return machine.registers[_LINK] == RETURN_ADDRESS or machine.registers[_SP] >= ENTRY_SP


def _relative(code: bytes, at: int, vaddr: int) -> int:
    halfwords = signed(big_word(code, at + 2), 32) if code[at] == 0xC0 else signed(big_word(code, at), 16)
    return vaddr + 2 * halfwords


def _branch(machine: Machine, second: int, target: int) -> None:
    if second & 15 == 5:  # bras over a literal pool
        machine.set(second >> 4, OTHER)
        machine.go(JUMP, target)
    elif second == _ALWAYS << 4 | 4:
        machine.go(JUMP, target)
    elif second != 4:
        machine.go(BRANCH, target)


def _compute(machine: Machine, code: bytes, at: int) -> None:
    opcode = code[at]
    first = code[at + 1] >> 4
    low = code[at + 1] & 15
    if opcode in (0xE3, 0xEB):
        _long_displacement(machine, code, at)
    elif opcode == 0xB9:
        if code[at + 1] == 0x04:  # lgr
            machine.add(code[at + 3] >> 4, code[at + 3] & 15, 0)
        elif code[at + 1] in _B9_ADJUSTS:  # The forms with three operands begin with E.
            machine.add_unknown(
                code[at + 3] >> 4, code[at + 3] & 15 if code[at + 1] >= 0xE0 else code[at + 3] >> 4
            )
        elif code[at + 1] not in (0x02, 0x20, 0x21, 0x30, 0x31, 0x60, 0x61, 0x72, 0x73):  # Comparisons.
            machine.set(code[at + 3] >> 4, OTHER)
    elif opcode == 0xA7 and low == 0xB:  # aghi
        machine.add(first, first, signed(big_word(code, at), 16))
    elif opcode == 0xC2 and low == 8:  # agfi
        machine.add(first, first, signed(big_word(code, at + 2), 32))
    elif (
        (opcode == 0xA5 and 4 <= low <= 7)
        or (opcode == 0xC0 and low == 0xB)
        or (opcode == 0xC2 and low < 0xC)
    ):
        machine.add_unknown(first, first)  # and, add or subtract of an immediate
    elif opcode == 0xEC and code[at + 5] == 0xD9:  # aghik
        machine.add(first, low, signed(big_word(code, at), 16))
    elif opcode == 0x41:  # la
        machine.set(first, OTHER if low else _address(machine, code, at + 2, 0))
    elif opcode == 0x60 and not low:  # std: a leaf stores the back chain from where it parked r15.
        machine.put(_address(machine, code, at + 2, 0), machine.registers[_F0 + first])
    elif opcode == 0xB3 and code[at + 1] == 0xC1:  # ldgr
        machine.add(_F0 + (code[at + 3] >> 4), code[at + 3] & 15, 0)
    elif opcode == 0xB3 and code[at + 1] == 0xCD:  # lgdr
        machine.add(code[at + 3] >> 4, _F0 + (code[at + 3] & 15), 0)
    elif opcode in (0xD2, 0xD7) and code[at + 1] == 7:  # mvc and xc of 8 bytes
        value = machine.at(_address(machine, code, at + 4, 0)) if opcode == 0xD2 else OTHER
        machine.put(_address(machine, code, at + 2, 0), value)
    elif (
        opcode in (0xA5, 0xC0, 0x18, 0x58)
        or (opcode == 0xA7 and low in (8, 9))
        or (opcode == 0xC4 and low == 8)
    ):
        machine.set(first, OTHER)


def _long_displacement(machine: Machine, code: bytes, at: int) -> None:
    operation = code[at] << 8 | code[at + 5]
    first = code[at + 1] >> 4
    second = code[at + 1] & 15  # The index, or the last register of a range.
    address = (
        OTHER if second and code[at] == 0xE3 else _address(machine, code, at + 2, signed(code[at + 4], 8))
    )
    if operation == 0xE324:  # stg
        machine.put(address, machine.registers[first])
    elif operation == 0xE304:  # lg
        machine.set(first, machine.at(address))
    elif operation == 0xE371:  # lay
        machine.set(first, address)
    elif 0xE308 <= operation <= 0xE30B:  # ag, sg, alg, slg
        machine.add_unknown(first, first)
    elif operation in (0xEB24, 0xEB04):  # stmg, lmg
        for n in range((second - first) % 16 + 1):
            if operation == 0xEB24:
                machine.put(address + 8 * n, machine.registers[(first + n) % 16])
            else:
                machine.set((first + n) % 16, machine.at(address + 8 * n))
    elif operation in (0xEB0A, 0xEB0C, 0xEB0D) or (code[at] == 0xE3 and code[at + 5] in _E3_WRITES):
        machine.set(first, OTHER)


def _address(machine: Machine, code: bytes, at: int, high: int) -> int:
    base = code[at] >> 4
    return machine.address(base, high * 4096 + ((code[at] & 15) << 8 | code[at + 1])) if base else OTHER


def isa(image: Image) -> Isa:
    return S390x(image)
