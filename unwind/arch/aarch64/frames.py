"""Registers, signal frames and frame-building instructions of AArch64."""

from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.elf.words import signed
from unwind_audit.unwind.walks.convention import Convention, Decoder, Trampoline, signal_step, words
from unwind_audit.unwind.walks.symbolic_machine import ExecutableBytes, SymbolicMachine

_FP, _LR, _SP = 29, 30, 31
_VECTOR_GRANULE = 46  # The size of a frame with SVE registers depends on it.
_TAIL_CALL_REGISTERS = (16, 17)
_SVC = 0xD4000001


def convention(arch: Architecture) -> Convention:
    step = signal_step(_SP, 568, 312, range(32), 8)
    return Convention(
        {n: n for n in (*range(32), _VECTOR_GRANULE)},
        pc_index=32,
        sp=_SP,
        fp=_FP,
        return_column=_LR,
        address_bits=(48, 52, 47, 42, 39, 36),
        trampolines=(Trampoline(words(arch, 0xD2801168, _SVC), {0: step, 4: step}),),  # mov x8, #139
        decoder=Decoder(_execute, _follows_call, frozenset(range(19, 30))),
    )


def _is_call(word: int) -> bool:
    return word >> 26 == 0x25 or word & 0xFEFF0000 == 0xD63F0000  # bl; blr, with or without authentication


def _follows_call(code: ExecutableBytes, vaddr: int) -> bool:
    return _is_call(code.u32(vaddr - 4))


def _execute(machine: SymbolicMachine) -> None:
    word = machine.code.u32(machine.pc)
    machine.pc += 4
    group = word >> 25 & 0xF
    if group in (0xA, 0xB):
        _branch(machine, word)
    elif group & 5 == 4:
        _transfer(machine, word)
    elif group in (0x8, 0x9, 0x5, 0xD):
        _compute(machine, word)
    elif group == 0 or word & 0xFF20F800 == 0x04205000:  # udf, padding; addvl, by an unknown amount
        machine.halted = True


def _branch(machine: SymbolicMachine, word: int) -> None:
    here, register = machine.pc - 4, word >> 5 & 31
    if _is_call(word):
        machine.called = True
    elif word >> 26 == 0x05:  # b
        machine.pc = here + 4 * signed(word, 26)
    elif word >> 24 == 0x54 or word >> 25 & 0x3F == 0x1A:  # b.cond; cbz, cbnz
        machine.fork(here + 4 * signed(word >> 5, 19))
    elif word >> 25 & 0x3F == 0x1B:  # tbz, tbnz
        machine.fork(here + 4 * signed(word >> 5, 14))
    elif word >> 16 == 0xD65F:  # ret; retaa, retab
        machine.leave(_LR if register == 31 else register)
    elif word >> 25 == 0x6B and register in _TAIL_CALL_REGISTERS:  # br
        machine.leave(_LR)
    elif word >> 25 == 0x6B or (word >> 24 == 0xD4 and word != _SVC):  # A jump table; brk
        machine.halted = True


def _transfer(machine: SymbolicMachine, word: int) -> None:
    first, base, is_vector = word & 31, word >> 5 & 31, word >> 26 & 1
    if word >> 27 & 7 == 5:  # ldp, stp
        registers, size = [first, word >> 10 & 31], 4 << (word >> 30 if is_vector else word >> 31)
        offset, mode, is_load = size * signed(word >> 15, 7), word >> 23 & 3, word >> 22 & 1
    elif word >> 27 & 7 == 7 and (word >> 24 & 1 or not word >> 21 & 1):  # ldr, str with an immediate
        registers, size, is_load = [first], 1 << (word >> 30), word >> 22 & 3
        scaled = word >> 24 & 1
        offset, mode = (size * (word >> 10 & 0xFFF), 0) if scaled else (signed(word >> 12, 9), word >> 10 & 3)
    else:
        return
    for n, register in enumerate([] if is_vector else registers):
        at = size * n + (0 if mode == 1 else offset)
        if register == 31:  # The zero register.
            continue
        if is_load and size == 8:
            machine.load(register, base, at)
        elif is_load:
            machine.clobber(register)
        elif size == 8:
            machine.store(register, base, at)
    if mode & 1:  # Post-indexed or pre-indexed.
        machine.add(base, base, offset)


def _compute(machine: SymbolicMachine, word: int) -> None:
    target, source, other = word & 31, word >> 5 & 31, word >> 16 & 31
    sign = -1 if word >> 30 & 1 else 1
    if word & 0xBF800000 == 0x91000000:  # add, sub with an immediate
        machine.add(target, source, sign * (word >> 10 & 0xFFF) << 12 * (word >> 22 & 1))
    elif word & 0xBFE0FC00 == 0x8B206000:  # add, sub with sp and a register
        machine.add_register(target, source, other, sign)
    elif word & 0xFFE0FFE0 == 0xAA0003E0 and 31 not in (target, other):  # mov
        machine.add(target, other, 0)
    elif word & 0x7F800000 == 0x52800000 and target != 31:  # movz
        machine.set(target, (word >> 5 & 0xFFFF) << 16 * (word >> 21 & 3))
    elif word & 0x1FE00000 == 0x1A400000:  # ccmp has no target.
        pass
    elif target != 31 or word & 0xBFE00000 == 0x8B200000 or word & 0xFF800000 == 0x92000000:
        machine.clobber(target)  # As a target, 31 is sp only in an extended add or sub and in `and`.
