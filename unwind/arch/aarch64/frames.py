"""Describes the registers and signal frames of AArch64, and where a path through its code ends."""

from unwind_audit.unwind.arch.aarch64.decoder import FP, LR, SP, execute
from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.tables.processor import TRAP
from unwind_audit.unwind.walks.convention import Convention, Decoder, Trampoline, signal_step, words
from unwind_audit.unwind.walks.symbolic_machine import ExecutableBytes, SymbolicMachine

_VECTOR_GRANULE = 46  # The size of a frame with SVE registers depends on it.
_TAIL_CALL_REGISTERS = (16, 17)
_SVC = 0xD4000001


def convention(arch: Architecture) -> Convention:
    # struct rt_sigframe in arch/arm64/kernel/signal.c: 128 bytes of siginfo, then a ucontext, whose
    # sigcontext lies at 176 and holds the fault's address, x0 to x30, sp and the pc.
    step = signal_step(SP, pc_at=568, registers_at=312, columns=range(32), stride=8)
    return Convention(
        {n: n for n in (*range(32), _VECTOR_GRANULE)},
        pc_index=32,
        sp=SP,
        fp=FP,
        return_column=LR,
        address_bits=(48, 52, 47, 42, 39, 36),
        trampolines=(Trampoline(words(arch, 0xD2801168, _SVC), {0: step, 4: step}),),  # mov x8, #139
        fiber_exit=rb"(..\x03\xd5)?\xe0\x03\x13\xaa...\xb5...[\x14-\x17]",  # mov x0, x19; cbnz; b
        startup_code=rb"\xa8\x0b\x80\xd2(....){0,4}\x01\0\0\xd4|..\x3f\xd6...[\x94-\x97]\Z",
        decoder=Decoder(_execute, _follows_call, frozenset(range(19, 30))),
    )


def _follows_call(code: ExecutableBytes, vaddr: int) -> bool:
    word = code.u32(vaddr - 4)
    return word >> 26 == 0x25 or word & 0xFEFF0000 == 0xD63F0000  # bl; blr, with or without authentication


def _execute(machine: SymbolicMachine) -> None:
    word = machine.code.u32(machine.pc)
    execute(machine, word, machine.pc)
    if _ends_path(word):
        machine.flow = TRAP
    machine.advance(4, LR, _TAIL_CALL_REGISTERS)


def _ends_path(word: int) -> bool:
    """Says whether it is an SME or reserved word, `addvl`, or an exception other than `svc 0`."""
    return not word >> 25 & 0xF or word & 0xFF20F800 == 0x04205000 or (word >> 24 == 0xD4 and word != _SVC)
