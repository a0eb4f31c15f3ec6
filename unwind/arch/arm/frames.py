"""Describes the registers and signal frames of 32-bit Arm, and runs its two instruction sets symbolically."""

from unwind_audit.unwind.arch.arm.decoder import (
    ALWAYS,
    FIRST_WIDE,
    IP,
    LR,
    PC,
    SP,
    execute_a32,
    execute_thumb,
    it_block_length,
    switch_entry_size,
)
from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.tables.processor import JUMP, TRAP
from unwind_audit.unwind.walks.convention import Convention, Decoder, Trampoline, signal_step, words
from unwind_audit.unwind.walks.symbolic_machine import ExecutableBytes, SymbolicMachine

_EXIT, _SIGRETURN, _RT_SIGRETURN = 1, 119, 173
_MOV_LR_PC = 0xE1A0E00F
_BX_PC = 0x4778
_LONGEST_CONDITIONAL_RUN = 8
_MODE_WINDOW = 128  # Bytes around the address.
_A32_TOP_BYTES = frozenset((*range(0xE0, 0xF0), 0xF2, 0xF3, 0xF4, 0xF5))  # The condition "always"; NEON.
_A32_MARGIN = 10  # Right for 97% of the A32 and 99.7% of the Thumb instructions in a static glibc.


def convention(arch: Architecture) -> Convention:
    trampolines = []
    for system_call, r0_at in ((_SIGRETURN, 32), (_RT_SIGRETURN, 160)):
        # struct sigframe in arch/arm/kernel/signal.h is a ucontext, whose sigcontext has r0 to pc from
        # offset 32. In struct rt_sigframe, 128 bytes of siginfo come first.
        step = signal_step(SP, pc_at=r0_at + 4 * PC, registers_at=r0_at, columns=range(PC), stride=4)
        trampolines += [
            Trampoline(a + b, {0: step, len(a): step}) for a, b in _system_calls(arch, system_call)
        ]
    return Convention(
        {n: n for n in range(PC)},
        pc_index=PC,
        sp=SP,
        fp=11,
        return_column=LR,
        mode_bit=1,
        trampolines=tuple(trampolines),
        thread_exits=tuple(a + b for a, b in _system_calls(arch, _EXIT)),
        fiber_exit=rb"\x04\x00\xb0\xe1...\x1a...\xea",  # movs r0, r4; bne; b
        decoder=Decoder(_execute, _follows_call, frozenset(range(4, 12)), _thumb_bit, _opens_frame),
    )


def _system_calls(arch: Architecture, number: int) -> list[tuple[bytes, bytes]]:
    """Returns `mov r7, #number` and `svc 0`: in A32, and in Thumb with a short and a long move."""
    svc = b"\x00\xdf"
    return [
        (words(arch, 0xE3A07000 | number), words(arch, 0xEF000000)),
        (bytes([number, 0x27]), svc),
        (bytes([0x4F, 0xF0, number, 0x07]), svc),
    ]


def _execute(machine: SymbolicMachine) -> None:
    """Executes one instruction. In Thumb code, the machine's pc has its lowest bit set."""
    word = machine.code.u32(machine.pc & ~1)
    size = (
        _execute_thumb(machine, word & 0xFFFF, word >> 16) if machine.pc & 1 else _execute_a32(machine, word)
    )
    if not word:  # Padding.
        machine.flow = TRAP
    machine.advance(size, LR, (IP,))


def _execute_a32(machine: SymbolicMachine, word: int) -> int:
    if (condition := word >> 28) < ALWAYS:  # Either all that share the condition run, or none.
        run = range(machine.pc + 4, machine.pc + 4 + 4 * _LONGEST_CONDITIONAL_RUN, 4)
        machine.fork(next((at for at in run if machine.code.u32(at) >> 28 != condition), run[0]))
    execute_a32(machine, word, machine.pc)
    return 4


def _execute_thumb(machine: SymbolicMachine, first: int, second: int) -> int:
    pc = machine.pc
    size = execute_thumb(machine, first, second, pc)
    if first == _BX_PC:  # The way into an A32 PLT entry.
        machine.go(JUMP, pc + 4 & ~3)
    elif entry_size := switch_entry_size(first, second):  # Any case will do, so take the first.
        machine.go(JUMP, pc + 4 + 2 * (machine.code.u16(pc + 3) & (1 << 8 * entry_size) - 1))
    elif length := it_block_length(first):  # Either the whole block runs, or none of it.
        for _ in range(1 + length):
            pc += 2 if machine.code.u16(pc - 1) < FIRST_WIDE else 4
        machine.fork(pc)
    return size


def _follows_call(code: ExecutableBytes, vaddr: int) -> bool:
    word = code.u32(vaddr - 4)
    if word & 0xC000F800 == 0xC000F000 or word >> 16 & 0xFF87 == 0x4780:  # Thumb's bl and blx.
        return True
    is_a32_call = word >> 24 & 0xF == 0xB or word >> 25 == 0x7D or word & 0x0FFFFFF0 == 0x012FFF30
    return not vaddr & 3 and (is_a32_call or code.u32(vaddr - 8) == _MOV_LR_PC)


def _opens_frame(code: ExecutableBytes, vaddr: int) -> bool:
    """Says whether it is a push that includes lr: in narrow Thumb, wide Thumb or A32."""
    word = code.u32(vaddr)
    return word & 0xFF00 == 0xB500 or word & 0xE000FFFF == 0x4000E92D or word & 0xFFFF4000 == 0xE92D4000


def _thumb_bit(code: ExecutableBytes, vaddr: int) -> int:
    """Returns 1 in Thumb code.

    perf does not record the mode, and a stripped file does not mark it. But it shows in the code: the top
    byte of an A32 word takes few values, while in Thumb both halves of a word look alike.
    """
    if vaddr & 3:
        return 1
    around = code.read(vaddr - _MODE_WINDOW // 2, _MODE_WINDOW)
    high, low = (sum(byte in _A32_TOP_BYTES for byte in around[first::4]) for first in (3, 1))
    return int(high - low < _A32_MARGIN)
