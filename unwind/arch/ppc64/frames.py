"""Registers, linker stubs and the reading of code on ppc64. The vDSO describes the signal frame itself."""

import re

from unwind_audit.unwind.arch.ppc64.decoder import FP, SCV, SP, execute, is_call
from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.walks.convention import Convention, Decoder, words
from unwind_audit.unwind.walks.symbolic_machine import ExecutableBytes, SymbolicMachine

_LR_INDEX = 36
_LR, _OLD_LR = 65, 108
_SC = 0x44000002
_SAVE_TOC = (0xF8410018, 0xF8410028)  # std r2,24(r1); std r2,40(r1)
_JUMP = (0x7D8903A6, 0x4E800420)  # mtctr r12; bctr
_STUB_LOADS = (0x3D82, 0xE982, 0xE98C)  # The top halves of: addis r12,r2; ld r12,(r2); ld r12,(r12)


def convention(arch: Architecture) -> Convention:
    return Convention(
        {n: n for n in range(32)} | {_LR: _LR_INDEX, _OLD_LR: _LR_INDEX},
        pc_index=32,
        sp=SP,
        fp=FP,
        return_column=_LR,
        thread_exits=(words(arch, 0x38000001, _SC), words(arch, 0x38000001, SCV)),  # li r0,1
        decoder=Decoder(_execute, _follows_call, frozenset(range(14, 32)), tables_are_exact=True),
        startup_code=rb"(....){0,8}".join(re.escape(words(arch, word)) for word in (0x38000001, _SC)),
        is_stub=_is_stub,
    )


def _follows_call(code: ExecutableBytes, vaddr: int) -> bool:
    return is_call(code.u32(vaddr - 4))


def _execute(machine: SymbolicMachine) -> None:
    size = execute(machine, machine.code.u32(machine.pc), machine.pc, _LR)
    machine.advance(size, _LR, tail_call_registers=())


def _is_stub(code: ExecutableBytes, vaddr: int) -> bool:
    """Says whether the address is in a call stub.

    Call stubs lie in .text: perhaps a save of the TOC pointer, one or two loads of r12, and a jump.
    """
    at = vaddr & ~3
    if code.u32(at) == _JUMP[1]:
        at -= 4
    if code.u32(at) in _SAVE_TOC:
        at += 4
    for _ in range(2):
        at += 4 if code.u32(at) >> 16 in _STUB_LOADS else 0
    return (code.u32(at), code.u32(at + 4)) == _JUMP and code.u32(at - 4) >> 16 in _STUB_LOADS
