"""Judges code for x86_64 and i686, whose frame record has this layout:

fp + word   the return address
fp          the caller's fp
"""

# Hot: compiled by mypyc.

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Final

from unwind_audit.unwind.arch.x86.code_length import HIGH_REG, HIGH_RM, LENGTH, MAP_0F, UNDECODED, decode
from unwind_audit.unwind.arch.x86.code_scans import (
    calls_morestack,
    comes_first,
    extra_register,
    fp_writes,
    grows_ocaml_stack,
    imports_fentry,
    is_retpoline,
    next_call,
    points_fp_at_stack,
    pushes_out_of_order,
    writes_any,
    written,
)
from unwind_audit.unwind.elf.words import little_word, signed
from unwind_audit.unwind.tables.cfi_program import (
    EXPRESSION,
    OFFSET,
    SAME_VALUE,
    RowCursor,
    packed,
    rule_kind,
    rule_value,
)
from unwind_audit.unwind.tables.processor import BRANCH, CALL, INDIRECT, INVALID, JUMP, RETURN, TRAP
from unwind_audit.unwind.verdicts.function import FrameStyle, Function
from unwind_audit.unwind.verdicts.image import IMPORTED, MILLICODE, NOWHERE, Image
from unwind_audit.unwind.verdicts.isa import (
    BREAKS,
    KEEPS,
    NO_REGISTER,
    SHORT_FUNCTION,
    SKIPS,
    Isa,
    any_run_of,
)
from unwind_audit.unwind.verdicts.machine import CALLERS_FP, ENTRY_SP, OTHER, Machine

if TYPE_CHECKING:
    from mypy_extensions import i64

_SP: Final = 4
_FP: Final = 5
_NAMES: Final = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"]
_DWARF_64: Final = ["rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp"]
_EVEX: Final = 0x62
_APX_MAP: Final = 4
_DW_OP_BREG0: Final = 0x70
_PADDING: Final = any_run_of(
    rb"[\x00\xcc]+|\x66*\x2e?(?:\x90|\x0f\x1f(?:\x00|\x40\x00|\x44\x00\x00|\x80\x00{4}|\x84\x00{5}))"
    # Moves of esi or edi to itself, and a jump over the rest, pad code for i686.
    rb"|\x2e?\x8d(?:\x76\x00|\x74\x26\x00|[\xb6\xbf]\x00{4}|[\xb4\xbc][\x26\x27]\x00{4})|\x89\xf6"
    rb"|\xeb.(?=\x90{8}|\x8d\xb4\x26|\x2e\x8d|\x66\x66\x2e)"
)
# The orders in which GCC and LLVM save registers, from the CFA down, by DWARF number.
_SAVE_ORDERS_64: Final = [[15, 14, 13, 12, 6, 3], [6, 15, 14, 13, 12, 3]]
_SAVE_ORDERS_32: Final = [[5, 7, 6, 3], [5, 3, 7, 6]]
_PROBED_FRAME: Final = 4096  # While it probes a frame this large, a compiler keeps the CFA in any register.
_READS_CANARY: Final = re.compile(rb"\x64[\x48\x4c]\x8b.\x25\x28\0\0\0", re.DOTALL)
# push %rbp; mov %rsp,%rbp; perhaps push %rbx and sub from %rsp; mov %rdi or %edi into the frame.
_UNOPTIMISED: Final = re.compile(
    rb"(?:\xf3\x0f\x1e\xfa)?\x55\x48\x89\xe5\x53?(?:\x48\x83[\xec\xc4].|\x48\x81\xec....)?\x48?\x89[\x7d\xbd]",
    re.DOTALL,
)
# stmxcsr or fnstenv on the stack, as in soft floating point; or bsr and then div, as in wide division.
_LIBGCC: Final = re.compile(
    rb"\x0f\xae[\x5c\x9c]\x24|\xd9\x74\x24|[\x48-\x4d]\x0f\xbd.{1,200}?[\x48\x49]\xf7[\xf0-\xf7]", re.DOTALL
)
_CPUID: Final = b"\x0f\xa2"
_PC_THUNK: Final = re.compile(rb"\x8b[\x04\x0c\x14\x1c\x2c\x34\x3c]\x24\xc3")  # mov (%esp),REG; ret
# A pc thunk, and glibc's __stack_chk_fail_local for i686.
_RUNTIME: Final = re.compile(
    _PC_THUNK.pattern + rb"|(?:\xf3\x0f\x1e\xfb)?\x53\xe8....\x81\xc3....\x83\xec\x08\xe8....", re.DOTALL
)
_CLANG_CALL_TERMINATE: Final = re.compile(rb"\x50\xe8....\xe8....", re.DOTALL)


class X86(Isa):
    def __init__(self, image: Image) -> None:
        wide = image.elf.word_size == 8
        names = [("r" if wide else "e") + name for name in _NAMES] + [f"r{n}" for n in range(8, 16)]
        super().__init__(image, names, _SP, _FP, NO_REGISTER)
        self.wide = wide
        self.alignment = 1
        self.padding = _PADDING
        self.has_helpers = not wide
        self.dwarf_fp = 6 if wide else 5
        self._fp_in_record = packed(OFFSET, -2 * self.word)
        self.spare = 1 << 3 | (3 << 10 if wide else 3 << 6)  # rbx, r10 and r11; ebx, esi and edi
        self._uses_fentry: bool | None = None

    def dwarf_name(self, register: int) -> str:
        return _DWARF_64[register] if self.wide and register < 8 else super().dwarf_name(register)

    def call_state(self, machine: Machine) -> int:
        return self.record_state(machine, 0, self.word)

    def is_tls_call(self, code: bytes, at: int) -> bool:
        return code[at] == 0xFF and code[at + 1] == 0x10  # call *(%rax), of -mtls-dialect=gnu2

    def prologue_call_size(self, start: int, site: int) -> int:
        code, first, at = self.image.code, start - self.image.base, site - self.image.base
        if calls_morestack(code, first, at) or is_retpoline(code, at):
            return 5
        if self.cfi_omits_fp and grows_ocaml_stack(code, at):
            return 5
        if not comes_first(code, first, at):
            return 0
        if self._uses_fentry is None:
            self._uses_fentry = imports_fentry(self.image.elf)
        return decode(code, at, self.wide) & LENGTH if self._uses_fentry else 0

    def may_take_register(self, code: bytes, at: int, end: int, has_record: bool) -> bool:
        enough = 2 if has_record else 1
        return fp_writes(code, at, end, self.wide, enough) == enough

    def spills_as_compiled(self, code: bytes, at: int, end: int) -> bool:
        return not self.saves_out_of_order(code, at, end) and writes_any(code, at, end, self.wide, self.spare)

    def saves_out_of_order(self, code: bytes, at: int, end: int) -> bool:
        return pushes_out_of_order(code, at, end, self.wide)

    def frame_style(self, function: Function, row: RowCursor) -> FrameStyle:
        """Compares the rows with those of compilers.

        Compilers keep the CFA on the stack pointer, and push registers in a fixed order.
        """
        sp = 7 if self.wide else 4
        largest = 0
        saved: dict[int, int] = {}
        while row.end < row.fde.end:
            row.next_row()
            if row.cfa_register == sp:
                largest = max(largest, row.cfa_offset)
            elif row.cfa_register == self.dwarf_fp and row.cfa_offset == 2 * self.word:
                return FrameStyle.ANYONE  # It has a frame record, so it did not escape the flag.
            elif row.cfa_offset < _PROBED_FRAME:
                return FrameStyle.ASSEMBLY
            for register, rule in row.rules.items():
                if rule_kind(rule) == OFFSET and register != row.fde.cie.return_column:
                    saved[-rule_value(rule) // self.word] = register
        pushed = [saved[slot] for slot in sorted(saved)]
        orders = _SAVE_ORDERS_64 if self.wide else _SAVE_ORDERS_32
        if not any(pushed == [register for register in order if register in pushed] for order in orders):
            return FrameStyle.ASSEMBLY if set(pushed) <= set(orders[0]) else FrameStyle.ANYONE
        at = function.start - self.image.base
        if function.takes_register and not self._uses_scratch_registers(at, at + function.size):
            return FrameStyle.ANYONE
        if pushed:  # They lie together below the return address. GCC 16 may leave the first slot unused.
            is_compiled = min(saved) <= 3 and max(saved) - min(saved) < len(saved)
        else:  # A large frame without saves is also what a trampoline has.
            has_canary = _READS_CANARY.search(self.image.code, at, at + function.size) is not None
            is_compiled = largest in (16, 32) or has_canary
        return FrameStyle.COMPILER if is_compiled else FrameStyle.ANYONE

    def _uses_scratch_registers(self, at: int, end: int) -> bool:
        """Says whether a leaf writes r10 and r11, which a compiler uses up before it saves any register.

        On i686 nothing tells: assembly saves all four registers too, as for a system call.
        """
        code = self.image.code
        return self.wide and all(writes_any(code, at, end, True, 1 << register) for register in (10, 11))

    def is_unoptimised(self, code: bytes, at: int, end: int) -> bool:
        return _UNOPTIMISED.match(code, at, end) is not None

    def looks_like_libgcc(self, code: bytes) -> bool:
        return _LIBGCC.search(code) is not None

    def saves_record(self, machine: Machine) -> bool:
        return CALLERS_FP in machine.slots.values()

    def probes_processor(self, code: bytes) -> bool:
        return _CPUID in code

    def is_entered(self, machine: Machine) -> bool:
        return (ENTRY_SP - machine.registers[_SP] + self.word) % 16 == 0  # The ABI's alignment.

    def is_runtime(self, functions: list[Function], index: int) -> bool:
        function = functions[index]
        if function.size not in (4, 11, 20, 24):  # Those of the patterns.
            return False
        code = self.image.read(function.start, function.size)
        if _CLANG_CALL_TERMINATE.fullmatch(code):  # In C, this is `f(); abort();` without the flag.
            return self.image.elf.section(".gcc_except_table") is not None
        return _RUNTIME.fullmatch(code) is not None

    def row_call_state(self, row: RowCursor) -> int:
        rule = row.fp_rule
        if not rule or rule == SAME_VALUE:
            return SKIPS
        if rule == self._fp_in_record:
            return KEEPS if row.cfa_register == self.dwarf_fp and row.cfa_offset == 2 * self.word else BREAKS
        # GCC's realigning prologue says only that the frame pointer is saved where it points.
        if rule_kind(rule) != EXPRESSION:
            return BREAKS
        at_fp = bytes([_DW_OP_BREG0 + self.dwarf_fp, 0])
        return KEEPS if row.expression(rule_value(rule)) == at_fp else BREAKS

    def may_be_padding(self, code: bytes, at: int) -> bool:
        return code[at] in (0x00, 0x0F, 0x2E, 0x66, 0x89, 0x8D, 0x90, 0xCC, 0xEB)  # How _PADDING can begin.

    def next_call(self, code: bytes, at: int, end: int) -> int:
        return next_call(code, at, end, self.wide)

    def doubts(self, code: bytes, at: int, end: int, call_state: int) -> bool:
        """Looks for a record that CFI does not announce, or a second write to the frame pointer after one it
        does.
        """
        if call_state == SKIPS and self.cfi_omits_fp:
            return True
        if call_state in (SKIPS, BREAKS):
            return points_fp_at_stack(code, at, min(end, at + 32))
        return (
            call_state == KEEPS and end - at <= SHORT_FUNCTION and fp_writes(code, at, end, self.wide, 2) > 1
        )

    def run_helper(self, machine: Machine, target: int) -> bool:
        """Recognises the two ways in which i686 code reads its own address."""
        callee = self.image.read(target, 4)
        if _PC_THUNK.match(callee):
            machine.set(callee[1] >> 3, OTHER)
            return True
        return target == MILLICODE

    def step(self, machine: Machine, code: bytes, at: int, vaddr: int) -> int:
        decoded = decode(code, at, self.wide)
        size = decoded & LENGTH
        if decoded == UNDECODED:
            machine.flow = INVALID
            return 1
        opcode_at = at + (decoded >> 4 & 15)
        opcode = code[opcode_at] | decoded & 0xF00
        if code[at] == _EVEX and self.wide and code[at + 1] & 7 == _APX_MAP:
            moved = self._move_pair(machine, code, at)
        elif decoded & (HIGH_RM | HIGH_REG):  # We take r16 to r31 to hold nothing of interest.
            moved = self._move_high(machine, opcode)
        else:
            moved = opcode <= 0xFF and self._move(machine, code, opcode_at, opcode, decoded >> 12)
        if not moved:
            register = written(code, at, decoded)
            if register != NO_REGISTER:
                machine.set(register, OTHER)
            else:
                self._transfer(machine, code, opcode_at, opcode, vaddr + int(size))
        return size

    def _move(self, machine: Machine, code: bytes, at: i64, opcode: i64, rex: i64) -> bool:
        """Applies the instructions that can carry a value of interest."""
        modrm: i64 = code[at + 1]
        if 0x50 <= opcode <= 0x57:
            self._push(machine, machine.registers[opcode & 7 | (rex & 1) << 3])
        elif 0x58 <= opcode <= 0x5F:
            machine.set(opcode & 7 | (rex & 1) << 3, self._pop(machine))
        elif opcode in (0x68, 0x6A, 0x9C):  # push of an immediate, pushf
            self._push(machine, OTHER)
        elif opcode == 0xFF and modrm & 0x38 == 0x30:
            self._push(machine, machine.at(_address(machine, code, at, rex)))
        elif opcode == 0x9D or (opcode == 0x8F and modrm < 0xC0):  # popf, pop into memory
            self._pop(machine)
        elif opcode == 0x60:  # pusha
            for value in machine.registers[:8]:
                self._push(machine, value)
        elif opcode == 0x61:  # popa
            for register in range(7, -1, -1):
                value = self._pop(machine)
                if register != _SP:
                    machine.set(register, value)
        elif opcode == 0xC8:  # enter
            self._push(machine, machine.registers[_FP])
            machine.add(_FP, _SP, 0)
            machine.add(_SP, _SP, -(modrm | code[at + 2] << 8))
        elif opcode == 0xC9:  # leave
            machine.add(_SP, _FP, 0)
            machine.set(_FP, self._pop(machine))
        else:
            return (bool(rex & 8) or not self.wide) and _move_word(machine, code, at, opcode, rex)
        return True

    def _move_pair(self, machine: Machine, code: bytes, at: i64) -> bool:
        """Applies APX's push2 and pop2, which name their first register in the prefix."""
        opcode: i64 = code[at + 4]
        modrm: i64 = code[at + 5]
        is_push = opcode == 0xFF and modrm & 0xF8 == 0xF0
        if not is_push and opcode != 0x8F:
            return False
        second = NO_REGISTER if code[at + 1] & 8 else modrm & 7 | ~code[at + 1] >> 2 & 8
        for register in [int(extra_register(code, at)), int(second)]:
            if is_push:
                self._push(machine, OTHER if register == NO_REGISTER else machine.registers[register])
                continue
            value = self._pop(machine)
            if register != NO_REGISTER:
                machine.set(register, value)
        return True

    def _move_high(self, machine: Machine, opcode: i64) -> bool:
        if 0x50 <= opcode <= 0x57:
            self._push(machine, OTHER)
        elif 0x58 <= opcode <= 0x5F:
            self._pop(machine)
        return 0x50 <= opcode <= 0x5F

    def _push(self, machine: Machine, value: int) -> None:
        machine.add(_SP, _SP, -self.word)
        machine.put(machine.registers[_SP], value)

    def _pop(self, machine: Machine) -> int:
        value = machine.at(machine.registers[_SP])
        machine.add(_SP, _SP, self.word)
        return value

    def _transfer(self, machine: Machine, code: bytes, at: i64, opcode: i64, after: int) -> None:
        if opcode == 0xE8:
            distance = signed(little_word(code, at + 1), 32)
            if distance or self.wide:
                machine.go(CALL, after + distance)
            else:  # Clang reads its own address with `call next; pop`.
                self._push(machine, OTHER)
        elif 0x70 <= opcode <= 0x7F or 0xE0 <= opcode <= 0xE3 or opcode == 0xEB:
            machine.go(JUMP if opcode == 0xEB else BRANCH, after + signed(code[at + 1], 8))
        elif opcode == 0xE9 or opcode & 0xFF0 == MAP_0F << 8 | 0x80:
            machine.go(JUMP if opcode == 0xE9 else BRANCH, after + signed(little_word(code, at + 1), 32))
        elif opcode == 0xFF and 0x10 <= code[at + 1] & 0x38 <= 0x28:
            through_got = self.wide and code[at + 1] == 0x15  # call *offset(%rip), as with -fno-plt
            machine.go(CALL if code[at + 1] & 0x10 else INDIRECT, IMPORTED if through_got else NOWHERE)
        elif opcode in (0xC2, 0xC3):
            machine.flow = RETURN
        elif opcode in (0xCC, 0xF4, 0x10B, 0x1B9):  # int3, hlt, ud2, ud1
            machine.flow = TRAP


def _move_word(machine: Machine, code: bytes, at: i64, opcode: i64, rex: i64) -> bool:
    modrm: i64 = code[at + 1]
    reg = modrm >> 3 & 7 | (rex & 4) << 1
    rm = modrm & 7 | (rex & 1) << 3
    direct = modrm >= 0xC0
    if opcode == 0x89 and direct:
        machine.add(rm, reg, 0)
    elif opcode in (0x89, 0xC7) and not direct:
        machine.put(_address(machine, code, at, rex), machine.registers[reg] if opcode == 0x89 else OTHER)
    elif opcode == 0x8B:
        machine.set(reg, machine.registers[rm] if direct else machine.at(_address(machine, code, at, rex)))
    elif opcode == 0x8D:
        machine.set(reg, _address(machine, code, at, rex))
    elif opcode in (0x81, 0x83) and modrm & 0xF8 in (0xC0, 0xE8):  # add, sub
        amount = signed(code[at + 2], 8) if opcode == 0x83 else signed(little_word(code, at + 2), 32)
        machine.add(rm, rm, -amount if modrm & 8 else amount)
    else:
        return False
    return True


def _address(machine: Machine, code: bytes, at: i64, rex: i64) -> int:
    """Returns the value of a memory operand that is a register plus a displacement."""
    mode: i64 = code[at + 1] >> 6
    base: i64 = code[at + 1] & 7
    at += 2
    if base == 4:
        if code[at] & 0x38 != 0x20 or rex & 2:  # It has an index.
            return OTHER
        base = code[at] & 7
        at += 1
    if mode == 3 or (mode == 0 and base == 5):
        return OTHER
    offset = 0 if mode == 0 else signed(code[at], 8) if mode == 1 else signed(little_word(code, at), 32)
    return machine.address(base | (rex & 1) << 3, offset)


def isa(image: Image) -> Isa:
    return X86(image)
