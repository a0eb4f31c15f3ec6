"""Decodes what A32 and Thumb instructions do to registers, the stack and the pc.

Judging and the reference walk share this decoder. It executes a conditional instruction as if the condition
held, since each of the two has its own way with conditions. Thumb's conditional branches are the exception.
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.elf.words import signed
from unwind_audit.unwind.tables.processor import BRANCH, CALL, INDIRECT, JUMP, RETURN, TRAP, Processor
from unwind_audit.unwind.verdicts.image import NOWHERE

FP: Final = 11
IP: Final = 12
SP: Final = 13
LR: Final = 14
PC: Final = 15
ALWAYS: Final = 14  # A32 words with a lower condition are conditional; a higher one marks other encodings.
FIRST_WIDE: Final = 0xE800  # From this value on, a Thumb halfword begins an instruction of 32 bits.

_A32_SUB: Final = 2
_A32_ADD: Final = 4
_A32_MOV: Final = 13
_THUMB_ORR: Final = 2
_THUMB_ADD: Final = 8
_THUMB_SUB: Final = 13
_WRITES_LOW: Final = (0x00, 0x01, 0x02, 0x03, 0x08, 0x0B, 0x0D, 0x0F, 0x11)  # By top five bits.
_COMPARISONS: Final = (0x108, 0x10A, 0x10B)  # By top ten bits: tst, cmp, cmn.


def execute_a32(machine: Processor, word: int, vaddr: int) -> None:
    group = word >> 25 & 7
    rn = word >> 16 & 15
    rd = word >> 12 & 15
    if word >> 28 > ALWAYS:
        if group == 5:  # blx
            machine.go(CALL, vaddr + 8 + 4 * signed(word, 24) + (word >> 23 & 2))
    elif group == 5:  # b, bl
        machine.go(CALL if word & 1 << 24 else JUMP, vaddr + 8 + 4 * signed(word, 24))
    elif word & 0x0FFFFFF0 == 0x012FFF30:  # blx
        machine.go(CALL, NOWHERE)
    elif word & 0x0FFFFFF0 == 0x012FFF10:  # bx
        _move(machine, PC, word & 15)
    elif word & 0x0FF000F0 == 0x07F000F0:  # udf
        machine.flow = TRAP
    elif group == 4:
        _multiple(machine, word)
    elif group == 6:
        _floats(machine, word, vaddr + 8)
    elif word & 0x0F7F0000 == 0x051F0000:
        _literal(machine, word, vaddr + 8)
    elif group == 2 or word & 0x0E5000D0 == 0x004000D0:  # ldr, str; ldrd, strd
        after = not word & 1 << 24
        back = after or bool(word & 1 << 21)
        if group == 2:
            _transfer(machine, [rd], rn, _directed(word, word & 0xFFF), after, back, bool(word & 1 << 20))
        else:
            offset = _directed(word, word >> 4 & 0xF0 | word & 15)
            _transfer(machine, [rd, rd + 1 & 15], rn, offset, after, back, not word & 0x20)
    elif group < 2:
        _compute_a32(machine, word, rd, rn)
    elif group == 3 and (rd != PC if word & 0x10 else bool(word & 1 << 20)):  # Media; ldr with an index.
        _clobber(machine, rd)


def _compute_a32(machine: Processor, word: int, rd: int, rn: int) -> None:
    operation = word >> 21 & 15
    sign = 1 if operation == _A32_ADD else -1
    is_immediate = bool(word & 1 << 25)
    is_register = not is_immediate and not word & 0xFF0
    immediate = _rotated(word & 0xFF, word >> 7 & 30)
    if word & 0x0FF00000 == 0x03000000:  # movw
        machine.set_constant(rd, rn << 12 | word & 0xFFF)
    elif word & 0x0FF00000 == 0x03400000:  # movt
        machine.clobber(rd)
    elif not is_immediate and word & 0x90 == 0x90:
        if not word & 0x60:  # A multiplication names its target where others have rn.
            machine.clobber(rn)
        elif word & 1 << 20:  # ldrh, ldrsh, ldrsb
            machine.clobber(rd)
    elif 8 <= operation <= 11:  # Comparisons and hints.
        return
    elif operation == _A32_MOV and is_register:
        _move(machine, rd, word & 15)
    elif operation == _A32_MOV and is_immediate and rd != PC:
        machine.set_constant(rd, immediate)
    elif PC in (rd, rn) or operation not in (_A32_ADD, _A32_SUB):
        _clobber(machine, rd)
    elif is_immediate:
        machine.add(rd, rn, sign * immediate)
    elif is_register:
        machine.add_register(rd, rn, word & 15, sign)
    else:
        machine.clobber(rd)


def execute_thumb(machine: Processor, first: int, second: int, vaddr: int) -> int:
    """Executes the instruction that begins with the halfword `first`, and returns its size."""
    if first >= FIRST_WIDE:
        _wide(machine, first << 16 | second, vaddr + 4)
        return 4
    if first >> 12 == 0xB:
        _miscellaneous(machine, first, vaddr + 4)
    else:
        _narrow(machine, first, vaddr + 4)
    return 2


def it_block_length(half: int) -> int:
    """Returns how many instructions an `it` makes conditional, and 0 for any other instruction."""
    if half >> 8 != 0xBF or not half & 15:
        return 0
    return 4 if half & 1 else 3 if half & 2 else 2 if half & 4 else 1


def switch_entry_size(first: int, second: int) -> int:
    """Returns the size of an entry in the table that follows `tbb` or `tbh`, and 0 for other instructions."""
    if first != 0xE8DF or second & 0xFFE0 != 0xF000:
        return 0
    return 2 if second & 0x10 else 1


def _narrow(machine: Processor, half: int, pc: int) -> None:
    group = half >> 11
    low = half & 7
    high = half >> 8 & 7
    if group == 0x1C:  # b
        machine.go(JUMP, pc + 2 * signed(half, 11))
    elif half >> 8 == 0xDE:  # udf
        machine.flow = TRAP
    elif 0xD0 <= half >> 8 < 0xDE:  # b.cond
        machine.go(BRANCH, pc + 2 * signed(half, 8))
    elif half >> 10 == 0x11:
        _high_registers(machine, half)
    elif half >> 10 == 0x07:  # adds, subs with three bits
        machine.add(low, half >> 3 & 7, (half >> 6 & 7) * (-1 if half & 0x200 else 1))
    elif group == 0x04:  # movs
        machine.set_constant(high, half & 0xFF)
    elif group in (0x06, 0x07):  # adds, subs with eight bits
        machine.add(high, high, (half & 0xFF) * (-1 if group & 1 else 1))
    elif group == 0x09:  # ldr from the pc
        machine.mark_data((pc & ~3) + 4 * (half & 0xFF), 4)
        machine.clobber(high)
    elif group == 0x12:
        machine.store(high, SP, 4 * (half & 0xFF))
    elif group == 0x13:
        machine.load(high, SP, 4 * (half & 0xFF))
    elif group == 0x15:  # add from sp
        machine.add(high, SP, 4 * (half & 0xFF))
    elif group in (0x14, 0x18, 0x19):  # adr, stm, ldm
        machine.clobber(high)
    elif group in _WRITES_LOW and half >> 6 not in _COMPARISONS:
        machine.clobber(low)


def _high_registers(machine: Processor, half: int) -> None:
    operation = half >> 8 & 3
    target = half >> 4 & 8 | half & 7
    source = half >> 3 & 15
    if operation == 3 and half & 0x80:  # blx
        machine.go(CALL, NOWHERE)
    elif operation >= 2:  # mov, bx
        _move(machine, target if operation == 2 else PC, source)
    elif operation == 0 and PC in (target, source):
        _clobber(machine, target)
    elif operation == 0:
        machine.add_register(target, target, source, 1)


def _miscellaneous(machine: Processor, half: int, pc: int) -> None:
    kind = half >> 8 & 15
    if kind == 0:  # add, sub at sp
        machine.add(SP, SP, 4 * (half & 0x7F) * (-1 if half & 0x80 else 1))
    elif kind in (4, 5):  # push
        _multiple(machine, 0xE92D0000 | (kind & 1) << LR | half & 0xFF)
    elif kind in (12, 13):  # pop
        _multiple(machine, 0xE8BD0000 | (kind & 1) << PC | half & 0xFF)
    elif kind & 5 == 1:  # cbz, cbnz
        machine.go(BRANCH, pc + (half >> 3 & 0x40 | half >> 2 & 0x3E))
    elif kind == 14:  # bkpt
        machine.flow = TRAP


def _wide(machine: Processor, word: int, pc: int) -> None:
    rn = word >> 16 & 15
    rt = word >> 12 & 15
    rd = word >> 8 & 15
    load = bool(word & 1 << 20)
    if word & 0xF8008000 == 0xF0008000:
        _wide_branch(machine, word, pc)
    elif word & 0xFFF0FFE0 == 0xE8D0F000:  # tbb, tbh
        machine.go_via(INDIRECT, PC)
    elif word & 0xFE400000 == 0xE8000000:
        _multiple(machine, word)
    elif word & 0xFE400000 == 0xE8400000 and word & 0x01200000:  # ldrd, strd
        offset = _directed(word, 4 * (word & 0xFF))
        _transfer(machine, [rt, rd], rn, offset, not word & 1 << 24, bool(word & 1 << 21), load)
    elif word >> 25 == 0x76:
        _floats(machine, word, pc & ~3)
    elif word & 0xFF7F0000 == 0xF85F0000:
        _literal(machine, word, pc & ~3)
    elif word & 0xFFE00800 == 0xF8400800:  # ldr, str with eight bits
        offset = (word & 0xFF) * (1 if word & 0x200 else -1)
        _transfer(machine, [rt], rn, offset, not word & 0x400, bool(word & 0x100), load)
    elif word & 0xFFE00000 == 0xF8C00000:  # ldr, str with twelve bits
        _transfer(machine, [rt], rn, word & 0xFFF, False, False, load)
    elif word & 0xFE100000 == 0xF8100000:  # Other loads. Into the pc, those of less than a word are hints.
        if rt != PC or word & 0x00600000 == 0x00400000:
            _clobber(machine, rt)
    elif (word >> 27 == 0x1E or word >> 25 in (0x75, 0x7D)) and rd != PC:  # With the pc, it only compares.
        _compute_wide(machine, word, rd, rn)


def _wide_branch(machine: Processor, word: int, pc: int) -> None:
    sign, j1, j2 = word >> 26 & 1, word >> 13 & 1, word >> 11 & 1
    if word & 0x5000:  # b, bl, blx
        high = sign << 2 | (j1 ^ sign ^ 1) << 1 | j2 ^ sign ^ 1
        target = pc + signed(high << 22 | word >> 4 & 0x3FF000 | (word & 0x7FF) << 1, 25)
        machine.go(CALL if word & 0x4000 else JUMP, target if word & 0x1000 else target & ~3)
    elif word >> 23 & 7 != 7:  # b.cond
        high = sign << 2 | j2 << 1 | j1
        machine.go(BRANCH, pc + signed(high << 18 | word >> 4 & 0x3F000 | (word & 0x7FF) << 1, 21))
    elif word >> 20 == 0xF7F:  # udf
        machine.flow = TRAP


def _compute_wide(machine: Processor, word: int, rd: int, rn: int) -> None:
    operation = word >> 21 & 15
    immediate = word >> 15 & 0x800 | word >> 4 & 0x700 | word & 0xFF
    sign = 1 if operation == _THUMB_ADD else -1
    is_modified = word & 0xFA000000 == 0xF0000000
    is_register = word & 0xFE0070F0 == 0xEA000000
    if word & 0xFBF00000 == 0xF2400000:  # movw
        machine.set_constant(rd, rn << 12 | immediate)
    elif rn == PC and operation == _THUMB_ORR and is_modified:  # mov
        machine.set_constant(rd, _expanded(immediate))
    elif rn == PC and operation == _THUMB_ORR and is_register:
        _move(machine, rd, word & 15)
    elif rn != PC and word & 0xFBF00000 in (0xF2000000, 0xF2A00000):  # addw, subw
        machine.add(rd, rn, -immediate if word & 1 << 23 else immediate)
    elif operation in (_THUMB_ADD, _THUMB_SUB) and is_modified:
        machine.add(rd, rn, sign * _expanded(immediate))
    elif operation in (_THUMB_ADD, _THUMB_SUB) and is_register:
        machine.add_register(rd, rn, word & 15, sign)
    else:
        machine.clobber(rd)


def _expanded(immediate: int) -> int:
    if immediate >> 10:
        return _rotated(0x80 | immediate & 0x7F, immediate >> 7)
    return (immediate & 0xFF) * [1, 0x00010001, 0x01000100, 0x01010101][immediate >> 8]


def _rotated(value: int, by: int) -> int:
    return (value >> by | value << 32 - by) & 0xFFFFFFFF


def _directed(word: int, offset: int) -> int:
    return offset if word & 1 << 23 else -offset


def _move(machine: Processor, target: int, source: int) -> None:
    if target == PC:
        machine.go_via(RETURN if source == LR else INDIRECT, source)
    elif source == PC:
        machine.clobber(target)
    else:
        machine.add(target, source, 0)


def _clobber(machine: Processor, target: int) -> None:
    """Gives `target` a computed value. For the pc, that is how a switch jumps."""
    if target == PC:
        machine.go_via(INDIRECT, PC)
    else:
        machine.clobber(target)


def _literal(machine: Processor, word: int, pc: int) -> None:
    machine.mark_data(pc + _directed(word, word & 0xFFF), 4)
    _clobber(machine, word >> 12 & 15)


def _floats(machine: Processor, word: int, pc: int) -> None:
    """Executes vldr from the pc, and moves the base of vldm and vstm. A32 and Thumb encode them alike."""
    offset = _directed(word, 4 * (word & 0xFF))
    if word & 0x0F3F0E00 == 0x0D1F0A00:
        machine.mark_data(pc + offset, 8 if word & 0x100 else 4)
    elif word & 1 << 21:
        machine.add(word >> 16 & 15, word >> 16 & 15, offset)


def _multiple(machine: Processor, word: int) -> None:
    """Executes ldm or stm. A32 and Thumb encode them alike."""
    base = word >> 16 & 15
    registers = [n for n in range(16) if word >> n & 1]
    size = _directed(word, 4 * len(registers))
    lowest = min(size, 0) + (4 if word >> 23 & 1 == word >> 24 & 1 else 0)
    if word & 1 << 21:
        machine.add(base, base, size)
        lowest -= size
    _access(machine, registers, base, lowest, bool(word & 1 << 20))


def _transfer(
    machine: Processor, registers: list[int], base: int, offset: int, after: bool, back: bool, load: bool
) -> None:
    """Loads or stores at `base`. The offset applies before the access or `after` it, and `back` keeps it."""
    if back:
        machine.add(base, base, offset)
    _access(machine, registers, base, (0 if after else offset) - (offset if back else 0), load)
    if load and registers[0] == PC and base != SP:  # A PLT entry ends in ldr pc, [ip].
        machine.go_via(INDIRECT, base)


def _access(machine: Processor, registers: list[int], base: int, offset: int, load: bool) -> None:
    for index, register in enumerate(registers):
        if not load and register == PC:
            machine.clobber_slot(base, offset + 4 * index)
        elif not load:
            machine.store(register, base, offset + 4 * index)
        elif base == PC:
            machine.clobber(register)
        elif register != base:
            machine.load(register, base, offset + 4 * index)
    if load and base in registers:  # Last, since this overwrites the base.
        machine.load(base, base, offset + 4 * registers.index(base))
    if load and PC in registers:
        machine.go_via(RETURN, PC)
