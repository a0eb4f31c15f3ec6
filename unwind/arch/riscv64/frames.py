"""Registers, signal frames and frame-building instructions of RISC-V."""

from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.elf.words import signed
from unwind_audit.unwind.walks.convention import Convention, Decoder, Trampoline, signal_step, words
from unwind_audit.unwind.walks.symbolic_machine import ExecutableBytes, SymbolicMachine, gather

_RA, _SP, _T1, _FP, _T3 = 1, 2, 6, 8, 28
_ECALL = 0x00000073
_JAL, _JALR = 0x6F, 0x67
_WITHOUT_TARGET = (0x07, 0x0F, 0x27, 0x43, 0x47, 0x4B, 0x4F, 0x53, 0x57)  # Floating point, fences, vectors.


def convention(arch: Architecture) -> Convention:
    step = signal_step(_SP, 304, 312, range(1, 32), 8)
    return Convention(
        {n: n for n in range(1, 32)},
        pc_index=0,
        sp=_SP,
        fp=_FP,
        return_column=_RA,
        trampolines=(Trampoline(words(arch, 0x08B00893, _ECALL), {0: step, 4: step}),),  # li a7, 139
        thread_exits=(words(arch, 0x05D00893, _ECALL),),  # li a7, 93
        decoder=Decoder(_execute, _follows_call, frozenset((8, 9, *range(18, 28)))),
    )


def _follows_call(code: ExecutableBytes, vaddr: int) -> bool:
    word = code.u32(vaddr - 4)
    return (word & 0x7F in (_JAL, _JALR) and word >> 7 & 31 != 0) or word >> 16 & 0xF07F == 0x9002  # c.jalr


def _execute(machine: SymbolicMachine) -> None:
    here, word = machine.pc, machine.code.u32(machine.pc)
    machine.set(0, 0)
    if word & 3 == 3:
        machine.pc += 4
        _full(machine, here, word)
    else:
        machine.pc += 2
        _compressed(machine, here, word & 0xFFFF)


def _full(machine: SymbolicMachine, here: int, word: int) -> None:
    opcode, target, source, other = word & 0x7F, word >> 7 & 31, word >> 15 & 31, word >> 20 & 31
    kind = word & 0x707F
    if kind in (0x0013, 0x001B):  # addi, addiw
        machine.add(target, source, signed(word >> 20, 12))
    elif kind == 0x0033 and word >> 25 in (0, 0x20):  # add, sub
        machine.add_register(target, source, other, -1 if word >> 30 else 1)
    elif opcode == 0x37:  # lui
        machine.set(target, signed(word & ~0xFFF, 32))
    elif kind == 0x3003:  # ld
        machine.load(target, source, signed(word >> 20, 12))
    elif kind == 0x3023:  # sd
        machine.store(other, source, signed(word >> 25 << 5 | target, 12))
    elif opcode == 0x63:  # A conditional branch.
        machine.fork(here + 2 * signed(gather(word, (31, 1), (7, 1), (25, 6), (8, 4)), 12))
    elif opcode == _JAL and not target:
        machine.pc = here + 2 * signed(gather(word, (31, 1), (12, 8), (20, 1), (21, 10)), 20)
    elif opcode in (_JAL, _JALR):
        _jump(machine, target, source if opcode == _JALR else 0)
    elif opcode == 0x73 and not word >> 12 & 7:
        machine.halted = word != _ECALL
    elif opcode != 0x23 and opcode not in _WITHOUT_TARGET:
        machine.clobber(target)


def _compressed(machine: SymbolicMachine, here: int, word: int) -> None:
    kind, target, other = word & 0xE003, word >> 7 & 31, word >> 2 & 31
    small = signed(gather(word, (12, 1), (2, 5)), 6)
    if kind in (0x0001, 0x2001, 0x4001):  # c.addi, c.addiw, c.li
        machine.add(target, 0 if kind == 0x4001 else target, small)
    elif kind == 0x6001 and target == _SP:  # c.addi16sp
        machine.add(_SP, _SP, 16 * signed(gather(word, (12, 1), (3, 2), (5, 1), (2, 1), (6, 1)), 6))
    elif kind == 0x6001:  # c.lui
        machine.set(target, small << 12)
    elif kind == 0x0000 and word:  # c.addi4spn
        machine.add(8 + (other & 7), _SP, 4 * gather(word, (7, 4), (11, 2), (5, 1), (6, 1)))
    elif kind == 0x6002:  # c.ldsp
        machine.load(target, _SP, 8 * gather(word, (2, 3), (12, 1), (5, 2)))
    elif kind == 0xE002:  # c.sdsp
        machine.store(other, _SP, 8 * gather(word, (7, 3), (10, 3)))
    elif kind == 0xA001:  # c.j
        fields = ((12, 1), (8, 1), (9, 2), (6, 1), (7, 1), (2, 1), (11, 1), (3, 3))
        machine.pc = here + 2 * signed(gather(word, *fields), 11)
    elif kind in (0xC001, 0xE001):  # c.beqz, c.bnez
        machine.fork(here + 2 * signed(gather(word, (12, 1), (5, 2), (2, 1), (10, 2), (3, 2)), 8))
    elif kind == 0x8002 and other:  # c.add, c.mv
        machine.add_register(target, other, target if word >> 12 & 1 else 0)
    elif kind == 0x8002 and target:  # c.jalr, c.jr
        _jump(machine, word >> 12 & 1, target)
    elif kind in (0x8002, 0x0000):  # c.ebreak, padding
        machine.halted = True
    elif kind in (0x0002, 0x4002):  # c.slli, c.lwsp
        machine.clobber(target)
    elif kind in (0x4000, 0x6000, 0x8001):  # c.lw, c.ld, arithmetic
        machine.clobber(8 + ((target if kind == 0x8001 else other) & 7))


def _jump(machine: SymbolicMachine, link: int, register: int) -> None:
    if link == _RA:
        machine.called = True
    elif (link, register) in ((0, _RA), (0, _T1), (_T1, _T3)):  # ret; tail; a PLT entry
        machine.leave(_RA)
    else:  # A jump table, or the routines of -msave-restore.
        machine.halted = True
