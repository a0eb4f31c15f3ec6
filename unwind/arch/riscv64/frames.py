"""Describes the registers and signal frames of RISC-V, and where a path through its code ends."""

from unwind_audit.unwind.arch.riscv64.decoder import FP, JAL, JALR, RA, SP, execute
from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.tables.processor import RETURN, TRAP
from unwind_audit.unwind.walks.convention import Convention, Decoder, Trampoline, signal_step, words
from unwind_audit.unwind.walks.symbolic_machine import ExecutableBytes, SymbolicMachine

_T1, _T3 = 6, 28
_ECALL = 0x00000073


def convention(arch: Architecture) -> Convention:
    # struct rt_sigframe in arch/riscv/kernel/signal.c: 128 bytes of siginfo, then a ucontext, whose
    # user_regs_struct lies at 176 and holds the pc, then x1 to x31.
    step = signal_step(SP, pc_at=304, registers_at=312, columns=range(1, 32), stride=8)
    return Convention(
        {n: n for n in range(1, 32)},
        pc_index=0,
        sp=SP,
        fp=FP,
        return_column=RA,
        trampolines=(Trampoline(words(arch, 0x08B00893, _ECALL), {0: step, 4: step}),),  # li a7, 139
        thread_exits=(words(arch, 0x05D00893, _ECALL),),  # li a7, 93
        fiber_exit=rb"\x4a\x85\x63.\x09\x00\xef...\x6f",  # mv a0, s2; beqz s2; jal; j
        startup_code=rb"\x93\x08\xd0\x05(..){0,8}\x73\0\0\0",
        decoder=Decoder(_execute, _follows_call, frozenset((8, 9, *range(18, 28)))),
    )


def _follows_call(code: ExecutableBytes, vaddr: int) -> bool:
    word = code.u32(vaddr - 4)
    return (word & 0x7F in (JAL, JALR) and word >> 7 & 31 != 0) or word >> 16 & 0xF07F == 0x9002  # c.jalr


def _execute(machine: SymbolicMachine) -> None:
    word = machine.code.u32(machine.pc)
    machine.set_constant(0, 0)
    size = execute(machine, word, machine.pc)
    opcode, link = word & 0x7F, word >> 7 & 31
    if (opcode, link, word >> 15 & 31) == (JALR, _T1, _T3):  # A PLT entry.
        machine.go_via(RETURN, RA)
    elif (opcode in (JAL, JALR) and link > RA) or (word & 0x707F == _ECALL and word != _ECALL):
        machine.flow = TRAP  # The routines of -msave-restore; ebreak.
    machine.advance(size, RA, tail_call_registers=(_T1,))
