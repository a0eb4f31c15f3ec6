"""Describes the registers and signal frames of s390x."""

from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.walks.convention import Convention, Trampoline, signal_step

# DWARF numbers f0 to f15 in this order. Leaves park general registers in them.
_FLOATING = (16, 20, 17, 21, 18, 22, 19, 23, 24, 28, 25, 29, 26, 30, 27, 31)
_SP = 15


def convention(arch: Architecture) -> Convention:
    return Convention(
        {column: index for index, column in enumerate((*range(16), *_FLOATING))},
        pc_index=33,
        sp=_SP,
        fp=11,
        return_column=14,
        cfa_bias=160,
        trampolines=(_trampoline(119, at=176), _trampoline(173, at=336)),  # sigreturn, rt_sigreturn
        startup_code=rb"\xa7\x29\0\0\x0a\x01",  # lghi %r2,0; svc 1
    )


def _trampoline(system_call: int, at: int) -> Trampoline:
    # `_sigregs`: the PSW's mask and address, 16 general registers, 72 other bytes, 16 floating-point ones.
    # It is part of struct sigframe and struct rt_sigframe in arch/s390/kernel/signal.c.
    step = signal_step(_SP, pc_at=at + 8, registers_at=at + 16, columns=range(16), stride=8)
    step.rules |= signal_step(_SP, pc_at=at + 8, registers_at=at + 216, columns=_FLOATING, stride=8).rules
    return Trampoline(bytes([0x0A, system_call]), {0: step})  # svc
