"""Registers, signal frames and the two instruction sets of 32-bit Arm."""

from unwind_audit.unwind.arch.arm.frames_a32 import LR, PC, SP, execute_a32, is_a32_call
from unwind_audit.unwind.arch.arm.frames_thumb import execute_thumb, is_thumb_call
from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.walks.convention import Convention, Decoder, Trampoline, signal_step, words
from unwind_audit.unwind.walks.symbolic_machine import ExecutableBytes, SymbolicMachine

_EXIT, _SIGRETURN, _RT_SIGRETURN = 1, 119, 173
_MOV_LR_PC = 0xE1A0E00F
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
    """`mov r7, #number` and `svc 0`: in A32, and in Thumb with a short and a long move."""
    svc = b"\x00\xdf"
    return [
        (words(arch, 0xE3A07000 | number), words(arch, 0xEF000000)),
        (bytes([number, 0x27]), svc),
        (bytes([0x4F, 0xF0, number, 0x07]), svc),
    ]


def _execute(machine: SymbolicMachine) -> None:
    (execute_thumb if machine.pc & 1 else execute_a32)(machine)


def _follows_call(code: ExecutableBytes, vaddr: int) -> bool:
    word = code.u32(vaddr - 4)
    if is_thumb_call(word & 0xFFFF, word >> 16) or is_thumb_call(word >> 16, 0):
        return True
    return not vaddr & 3 and (is_a32_call(word) or code.u32(vaddr - 8) == _MOV_LR_PC)


def _opens_frame(code: ExecutableBytes, vaddr: int) -> bool:
    """A push that includes lr: narrow Thumb, wide Thumb or A32."""
    word = code.u32(vaddr)
    return word & 0xFF00 == 0xB500 or word & 0xE000FFFF == 0x4000E92D or word & 0xFFFF4000 == 0xE92D4000


def _thumb_bit(code: ExecutableBytes, vaddr: int) -> int:
    """perf does not record the mode, and a stripped file does not mark it. But it shows in the code:
    the top byte of an A32 word takes few values, while in Thumb both halves of a word look alike."""
    if vaddr & 3:
        return 1
    around = code.read(vaddr - _MODE_WINDOW // 2, _MODE_WINDOW)
    high, low = (sum(byte in _A32_TOP_BYTES for byte in around[first::4]) for first in (3, 1))
    return int(high - low < _A32_MARGIN)
