"""Registers, linker stubs and instructions of ppc64. The vDSO describes the signal frame itself."""

from unwind_audit.unwind.arch.architecture import Architecture
from unwind_audit.unwind.tables.symbolic import signed
from unwind_audit.unwind.walks.convention import Convention, Decoder, words
from unwind_audit.unwind.walks.machine import Code, Machine

_LR_INDEX = 36
_LR, _OLD_LR = 65, 108
_SC, _SCV, _TRAP = 0x44000002, 0x44000001, 0x7FE00008
_READ_PC = 0x429F0005  # bcl 20,31,.+4
_SAVE_TOC = (0xF8410018, 0xF8410028)  # std r2,24(r1); std r2,40(r1)
_JUMP = (0x7D8903A6, 0x4E800420)  # mtctr r12; bctr
_STUB_LOADS = (0x3D82, 0xE982, 0xE98C)  # The top halves of: addis r12,r2; ld r12,(r2); ld r12,(r12)


def convention(arch: Architecture) -> Convention:
    return Convention(
        {n: n for n in range(32)} | {_LR: _LR_INDEX, _OLD_LR: _LR_INDEX},
        pc_index=32,
        sp=1,
        fp=31,
        return_column=_LR,
        thread_exits=(words(arch, 0x38000001, _SC), words(arch, 0x38000001, _SCV)),  # li r0,1
        decoder=Decoder(_execute, _follows_call, frozenset(range(14, 32)), tables_are_exact=True),
        is_stub=_is_stub,
    )


def _is_stub(code: Code, vaddr: int) -> bool:
    """Call stubs lie in .text: perhaps a save of the TOC pointer, one or two loads of r12, and a jump."""
    at = vaddr & ~3
    if code.u32(at) == _JUMP[1]:
        at -= 4
    if code.u32(at) in _SAVE_TOC:
        at += 4
    for _ in range(2):
        at += 4 if code.u32(at) >> 16 in _STUB_LOADS else 0
    return (code.u32(at), code.u32(at + 4)) == _JUMP and code.u32(at - 4) >> 16 in _STUB_LOADS


def _is_call(word: int) -> bool:
    is_branch = word >> 26 in (16, 18) or word & 0xFC0003FE == 0x4C000020  # bc, b; bclr, bcctr
    return is_branch and bool(word & 1) and word != _READ_PC


def _follows_call(code: Code, vaddr: int) -> bool:
    return _is_call(code.u32(vaddr - 4))


def _execute(machine: Machine) -> None:
    word = machine.code.u32(machine.pc)
    here, opcode, is_certain = machine.pc, word >> 26, word >> 21 & 0x14 == 0x14
    machine.pc += 8 if opcode == 1 else 4  # A prefix.
    if _is_call(word):
        machine.called = True
    elif word in (_READ_PC, _SCV):
        machine.clobber(_LR)
    elif opcode == 18:  # b
        machine.pc = here + signed(word & ~3, 26)
    elif opcode == 16:  # bc
        machine.fork(here + signed(word & ~3, 16))
    elif word & 0xFC0003FE == 0x4C000020:  # bclr, bcctr
        if not is_certain:
            machine.fork(machine.pc)
        machine.halted = True
        machine.returns_to = None if word & 0x400 else _LR
    elif opcode == 0 or word == _TRAP:
        machine.halted = True
    else:
        _plain(machine, word)


def _plain(machine: Machine, word: int) -> None:
    opcode, first, second = word >> 26, word >> 21 & 31, word >> 16 & 31
    if word & ~0x03E00000 == 0x7C0802A6:  # mflr
        machine.add(first, _LR, 0)
    elif word & ~0x03E00000 == 0x7C0803A6:  # mtlr
        machine.add(_LR, first, 0)
    elif word & 0xFC0007FE == 0x7C000378:  # or, mr
        machine.add(second, first, 0 if word >> 11 & 31 == first else None)
    elif opcode == 14 and second:  # addi
        machine.add(first, second, signed(word, 16))
    elif opcode == 58 and not word & 3:  # ld
        machine.load(first, second, signed(word, 16))
    elif opcode == 62:  # std, stdu
        machine.store(first, second, signed(word & ~3, 16))
        machine.add(second, second, signed(word & ~3, 16) * (word & 1))
    elif word & 0xFC0007FE == 0x7C00016A:  # stdux
        machine.clobber(second)
    elif word & 0xFC0007FE == 0x7C000214 or opcode in (14, 15, 32, 58):  # add, li, addis, lwz, lwa
        machine.clobber(first)
