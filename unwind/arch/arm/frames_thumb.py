"""What Thumb instructions do to the frame. The machine's pc has the Thumb bit set."""

from unwind_audit.unwind.arch.arm.frames_a32 import (
    LR,
    PC,
    SP,
    jump,
    transfer,
    transfer_floats,
    transfer_many,
    write,
)
from unwind_audit.unwind.elf.words import signed
from unwind_audit.unwind.walks.symbolic_machine import ExecutableBytes, SymbolicMachine, gather

_FIRST_WIDE = 0xE800
_INTO_LOW = (0x00, 0x01, 0x02, 0x03, 0x08, 0x0B, 0x0D, 0x0F, 0x11)  # By top five bits: arithmetic, loads.
_COMPARISONS = (0x108, 0x10A, 0x10B)  # By top ten bits: tst, cmp, cmn.
_ORR, _ADD, _SUB = 2, 8, 13


def is_thumb_call(first: int, second: int) -> bool:
    return first & 0xFF87 == 0x4780 or (first >> 11 == 0x1E and second >> 14 == 3)  # blx; bl, blx


def execute_thumb(machine: SymbolicMachine) -> None:
    first, second = machine.code.u16(machine.pc - 1), machine.code.u16(machine.pc + 1)
    ahead = machine.pc + 4  # What the pc reads as.
    machine.pc += 2 if first < _FIRST_WIDE else 4
    if is_thumb_call(first, second):
        machine.called = True
    elif first >= _FIRST_WIDE:
        _wide(machine, first << 16 | second, ahead)
    elif first >> 12 == 0xB:
        _miscellaneous(machine, first, ahead)
    elif first >> 11 == 0x1C:  # b
        machine.pc = ahead + 2 * signed(first, 11)
    elif first >> 8 == 0xDE or not first | second:  # udf, padding
        machine.halted = True
    elif 0xD0 <= first >> 8 < 0xDE:  # b.cond
        machine.fork(ahead + 2 * signed(first, 8))
    else:
        _narrow(machine, first)


def _narrow(machine: SymbolicMachine, half: int) -> None:
    group, low, middle, high = half >> 11, half & 7, half >> 3 & 7, half >> 8 & 7
    if half >> 10 == 0x11:
        _high_registers(machine, half >> 8 & 3, half >> 4 & 8 | low, half >> 3 & 15)
    elif half >> 10 == 0x07:  # adds, subs with three bits
        machine.add(low, middle, (half >> 6 & 7) * (-1 if half >> 9 & 1 else 1))
    elif group == 0x04:  # movs
        machine.set_constant(high, half & 0xFF)
    elif group in (0x06, 0x07):  # adds, subs with eight bits
        machine.add(high, high, (half & 0xFF) * (-1 if group & 1 else 1))
    elif group in (0x12, 0x13):  # str, ldr at sp
        transfer(machine, [high], SP, 4 * (half & 0xFF), 0, group & 1)
    elif group == 0x15:  # add from sp
        machine.add(high, SP, 4 * (half & 0xFF))
    elif group in (0x09, 0x14, 0x18, 0x19):  # ldr from the pool, adr, stm, ldm
        machine.clobber(high)
    elif group in _INTO_LOW and half >> 6 not in _COMPARISONS:
        machine.clobber(low)


def _high_registers(machine: SymbolicMachine, operation: int, target: int, source: int) -> None:
    if operation == 3 and source == PC:  # The way into an A32 PLT entry.
        machine.pc = machine.pc + 2 & ~3
    elif operation == 3 or (operation == 2 and target == PC):  # bx; mov pc
        jump(machine, source)
    elif operation == 1:  # cmp
        pass
    elif PC in (target, source):
        write(machine, target)
    elif operation == 0:
        machine.add_register(target, target, source)
    else:
        machine.add(target, source, 0)


def _miscellaneous(machine: SymbolicMachine, half: int, ahead: int) -> None:
    kind = half >> 8 & 15
    if kind == 0:  # add, sub at sp
        machine.add(SP, SP, 4 * (half & 0x7F) * (-1 if half & 0x80 else 1))
    elif kind in (4, 5):  # push
        transfer_many(machine, 0xE92D0000 | (kind & 1) << LR | half & 0xFF)
    elif kind in (12, 13):  # pop
        transfer_many(machine, 0xE8BD0000 | (kind & 1) << PC | half & 0xFF)
    elif kind & 5 == 1:  # cbz, cbnz
        machine.fork(ahead + 2 * gather(half, (9, 1), (3, 5)))
    elif kind == 15 and half & 15:  # it: either the whole block runs, or none of it.
        machine.fork(_after(machine.code, machine.pc, 5 - (half & -half).bit_length()))
    elif kind == 14:  # bkpt
        machine.halted = True


def _after(code: ExecutableBytes, pc: int, count: int) -> int:
    for _ in range(count):
        pc += 2 if code.u16(pc - 1) < _FIRST_WIDE else 4
    return pc


def _wide(machine: SymbolicMachine, word: int, ahead: int) -> None:
    base, first, target = word >> 16 & 15, word >> 12 & 15, word >> 8 & 15
    if word & 0xF8008000 == 0xF0008000:
        _branch(machine, word, ahead)
    elif word & 0xFE400000 == 0xE8000000:
        transfer_many(machine, word)
    elif word & 0xFFF0FFE0 == 0xE8D0F000:  # tbb, tbh: take the first case.
        table = machine.code.u16(ahead - 1)
        machine.pc = ahead + 2 * (table if word & 0x10 else table & 0xFF)
        machine.halted = base != PC
    elif word & 0xFE400000 == 0xE8400000 and word & 0x01200000:  # ldrd, strd
        offset = 4 * (word & 0xFF) * (1 if word >> 23 & 1 else -1)
        at, moved = offset * (word >> 24 & 1), offset * (word >> 21 & 1)
        transfer(machine, [first, target], base, at, moved, word >> 20 & 1)
    elif word & 0xFFE00000 == 0xF8C00000:  # ldr, str with twelve bits
        transfer(machine, [first], base, word & 0xFFF, 0, word >> 20 & 1)
    elif word & 0xFFE00800 == 0xF8400800:  # ldr, str with eight bits
        offset = (word & 0xFF) * (1 if word >> 9 & 1 else -1)
        transfer(machine, [first], base, offset * (word >> 10 & 1), offset * (word >> 8 & 1), word >> 20 & 1)
    elif word & 0xFE100000 == 0xF8100000 and (first != PC or word >> 22 & 1):  # Other loads, but not pld.
        write(machine, first)
    elif word >> 25 == 0x76:
        transfer_floats(machine, word)
    elif (word >> 27 == 0x1E or word >> 25 in (0x75, 0x7D)) and target != PC:  # With pc, it only compares.
        _compute(machine, word, target, base)


def _branch(machine: SymbolicMachine, word: int, ahead: int) -> None:
    if word >> 12 & 1:  # b.w
        flips = 0 if word >> 26 & 1 else 0x600000
        machine.pc = ahead + 2 * signed(
            gather(word, (26, 1), (13, 1), (11, 1), (16, 10), (0, 11)) ^ flips, 24
        )
    elif word >> 23 & 7 != 7:  # b.cond.w
        machine.fork(ahead + 2 * signed(gather(word, (26, 1), (11, 1), (13, 1), (16, 6), (0, 11)), 20))
    elif word >> 20 == 0xF7F:  # udf.w
        machine.halted = True


def _compute(machine: SymbolicMachine, word: int, target: int, source: int) -> None:
    operation, immediate = word >> 21 & 15, gather(word, (26, 1), (12, 3), (0, 8))
    sign = 1 if operation == _ADD else -1
    is_modified = word & 0xFA000000 == 0xF0000000
    is_register = word & 0xFE0070F0 == 0xEA000000
    if word & 0xFBF00000 == 0xF2400000:  # movw
        machine.set_constant(target, source << 12 | immediate)
    elif source == PC and operation == _ORR and is_modified:  # mov
        machine.set_constant(target, _expanded(immediate))
    elif source == PC and operation == _ORR and is_register:
        machine.add(target, word & 15, 0)
    elif source != PC and word & 0xFBF00000 in (0xF2000000, 0xF2A00000):  # addw, subw
        machine.add(target, source, -immediate if word >> 23 & 1 else immediate)
    elif operation in (_ADD, _SUB) and is_modified:
        machine.add(target, source, sign * _expanded(immediate))
    elif operation in (_ADD, _SUB) and is_register:
        machine.add_register(target, source, word & 15, sign)
    else:
        machine.clobber(target)


def _expanded(immediate: int) -> int:
    if immediate >> 10:
        return (0x80 | immediate & 0x7F) << 32 - (immediate >> 7)
    return (immediate & 0xFF) * (1, 0x00010001, 0x01000100, 0x01010101)[immediate >> 8]
