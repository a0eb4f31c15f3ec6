"""Scans x86 instructions in address order, which answers many questions faster than following them."""

# Hot: compiled by mypyc.

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Final

from unwind_audit.unwind.arch.x86.code_length import HIGH_REG, HIGH_RM, LENGTH, decode
from unwind_audit.unwind.elf.file import MAX_STRING_TABLE, Elf
from unwind_audit.unwind.elf.relocations import symbol_rows
from unwind_audit.unwind.verdicts.isa import NO_REGISTER, any_run_of

if TYPE_CHECKING:
    from mypy_extensions import i64

FP: Final = 5
_PROLOGUE: Final = 48  # Instructions. Assembly often chooses among its variants first.
# Compilers push the registers that a function must preserve from the highest rank down. The frame
# pointer has none: GCC and LLVM differ on it, but neither puts it after rbx.
_RANKS_64: Final = bytes([0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 2, 3, 4, 5])  # rbx, r12 to r15
_RANKS_32: Final = bytes([0, 0, 0, 0, 0, 0, 1, 2])  # esi, edi

# Which register an opcode writes: r is ModRM.reg, m is ModRM.rm, o is in the opcode. Byte forms are left out.
_WRITES: Final = b"""
    .m.r.....m.r....  .m.r.....m.r....  .m.r.....m.r....  .m.r............
    ................  ........oooooooo  ...r.....r.r....  ................
    .m.m...m.m.r.r.m  .ooooooo........  ................  ........oooooooo
    .m.....m........  .m.m............  ................  .......m.......m
    ................  ................  ............rr..  ................
    rrrrrrrrrrrrrrrr  r...............  ................  ................
    ................  ................  ....mm......mm.r  ......rrr...rrrr
    .m...r..oooooooo  .......r........  ................  ................""".translate(None, b" \n")
_IN_REG: Final = 0x72
_IN_RM: Final = 0x6D
_IN_OPCODE: Final = 0x6F


def next_call(code: bytes, at: i64, end: i64, wide: bool) -> i64:
    while at < end:
        decoded = decode(code, at, wide)
        if not decoded & 0xF00:
            opcode_at = at + (decoded >> 4 & 15)
            opcode: i64 = code[opcode_at]
            if opcode == 0xE8 or (opcode == 0xFF and code[opcode_at + 1] & 0x30 == 0x10):
                return at
        at += decoded & LENGTH
    return -1


def fp_writes(code: bytes, at: i64, end: i64, wide: bool, enough: i64) -> i64:
    """Counts the writes to the frame pointer, other than by `pop`, up to `enough`."""
    writes: i64 = 0
    while at < end and writes < enough:
        decoded = decode(code, at, wide)
        if written(code, at, decoded) == FP and code[at] != 0x5D:
            writes += 1
        at += decoded & LENGTH
    return writes


def written(code: bytes, at: i64, decoded: i64) -> i64:
    """Returns the general register that an instruction names as its destination."""
    if decoded & 0xE00:
        return _written_by_apx(code, at)
    at += decoded >> 4 & 15
    opcode = code[at] | decoded & 0x100
    place: i64 = _WRITES[opcode]
    modrm: i64 = code[at + 1]
    if decoded & (HIGH_REG if place == _IN_REG else HIGH_RM):
        return NO_REGISTER
    if place == _IN_REG:
        return modrm >> 3 & 7 | decoded >> 11 & 8
    if place == _IN_OPCODE:
        return opcode & 7 | decoded >> 9 & 8
    if place != _IN_RM or modrm < 0xC0:
        return NO_REGISTER
    member = modrm >> 3 & 7  # Of a group: cmp, test, mul, div, call, jmp and push only read.
    if (opcode in (0x81, 0x83) and member == 7) or (opcode == 0xF7 and member >> 1 != 1):
        return NO_REGISTER
    if opcode == 0xFF and member > 1:
        return NO_REGISTER
    return modrm & 7 | decoded >> 9 & 8


def _written_by_apx(code: bytes, at: i64) -> i64:
    """Returns the destination of one of APX's forms with three operands. push2 only reads its register."""
    if code[at] != 0x62 or code[at + 1] & 7 != 4:
        return NO_REGISTER
    is_push = code[at + 4] == 0xFF and code[at + 5] & 0xF8 == 0xF0
    return extra_register(code, at) if code[at + 3] & 0x10 and not is_push else NO_REGISTER


def extra_register(code: bytes, at: i64) -> i64:
    """Returns the register that the EVEX prefix at `at` names, unless it is one of r16 to r31."""
    return ~code[at + 2] >> 3 & 15 if code[at + 3] & 8 else NO_REGISTER


def points_fp_at_stack(code: bytes, start: i64, end: i64) -> bool:
    """Says whether the bytes hold `mov sp,fp` or `lea N(sp),fp`, at an instruction's boundary or not."""
    for at in range(start, end):
        opcode: i64 = code[at]
        if 0x89 <= opcode <= 0x8D:
            pair = opcode << 8 | code[at + 1]
            if pair in (0x89E5, 0x8BEC, 0x8D6C, 0x8DAC):
                return True
    return False


def writes_any(code: bytes, at: i64, end: i64, wide: bool, registers: i64) -> bool:
    """Says whether the code writes any of `registers`, which has a bit for each."""
    while at < end:
        decoded = decode(code, at, wide)
        register = written(code, at, decoded)
        if register != NO_REGISTER and registers >> register & 1:
            return True
        at += decoded & LENGTH
    return False


def pushes_out_of_order(code: bytes, at: i64, end: i64, wide: bool) -> bool:
    ranks = _RANKS_64 if wide else _RANKS_32
    lowest: i64 = 16
    pushed: i64 = 0
    count: i64 = 0
    while at < end and count < _PROLOGUE:
        decoded = decode(code, at, wide)
        opcode: i64 = code[at + (decoded >> 4 & 15)] | decoded & (0xF00 | HIGH_RM)
        if 0x50 <= opcode <= 0x57:
            register = opcode & 7 | decoded >> 9 & 8
            rank: i64 = ranks[register]
            if pushed >> register & 1:  # As an argument, so the prologue is over.
                return False
            if rank > lowest or (register == FP and lowest == 1):
                return True
            pushed |= 1 << register
            lowest = rank if rank else lowest
        elif opcode in (0xC3, 0xE8) or (pushed and opcode in (0x81, 0x83, 0xE9, 0xEB, 0xFF)):
            return False
        at += decoded & LENGTH
        count += 1
    return False


# The sizes that -fsplit-stack passes in r10 and r11 or on the stack, then `call __morestack; ret`.
_MORESTACK: Final = re.compile(
    rb"(?:\x41\xba....(?:\x45\x31\xdb|\x41\xbb....)|(?:\x6a.|\x68....){2})\xe8....\xc3\Z", re.DOTALL
)
_LONGEST_SIZES: Final = 12
# endbr, and the nops of -fpatchable-function-entry.
_NOPS: Final = any_run_of(
    rb"\xf3\x0f\x1e.|\x66*\x2e?(?:\x90|\x0f\x1f(?:\x00|\x40.|\x44..|\x80....|\x84.....))"
)
_LONGEST_PATCH: Final = 64


def calls_morestack(code: bytes, start: int, at: int) -> bool:
    """Says whether the call at `at`, in the function at `start`, is that of -fsplit-stack."""
    if code[at + 5] != 0xC3:
        return False
    return _MORESTACK.search(code, max(start, at - _LONGEST_SIZES), at + 6) is not None


def is_retpoline(code: bytes, at: i64) -> bool:
    """Says whether `pause; lfence` follows the call at `at`, which then only stands for a jump."""
    return code[at + 5] == 0xF3 and code[at + 6] == 0x90 and code[at + 7] == 0x0F and code[at + 8] == 0xAE


def grows_ocaml_stack(code: bytes, at: i64) -> bool:
    """Says whether the call at `at` is OCaml 5's `call caml_call_realloc_stack; pop %r10; jmp`."""
    return code[at] == 0xE8 and code[at + 5] == 0x41 and code[at + 6] == 0x5A and code[at + 7] in (0xE9, 0xEB)


def comes_first(code: bytes, start: int, at: int) -> bool:
    """Says whether only nops precede the instruction at `at`."""
    first = start + 4 if code[start] == 0xF3 else start
    if at - start > _LONGEST_PATCH or (first < at and code[first] not in (0x0F, 0x2E, 0x66, 0x90)):
        return False
    return _NOPS.fullmatch(code, start, at) is not None


def imports_fentry(elf: Elf) -> bool:
    is_dynamic = elf.section(".dynsym") is not None
    names, table = map(elf.section, (".dynstr", ".dynsym") if is_dynamic else (".strtab", ".symtab"))
    if names is None or table is None:
        return False
    offset = elf.contents(names, MAX_STRING_TABLE).find(b"__fentry__\0")
    # A static program defines it. So does the shared C library, whose own functions do not call it.
    return offset >= 0 and any(
        row[0] == offset and not (is_dynamic and row[2]) for row in symbol_rows(elf, table)
    )
