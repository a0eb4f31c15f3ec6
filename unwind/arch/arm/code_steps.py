"""The Arm and Thumb instructions that move the stack, the frame pointer or the pc."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.elf.words import signed
from unwind_audit.unwind.tables.processor import BRANCH, CALL, INDIRECT, JUMP, NEXT, RETURN, TABLE, TRAP
from unwind_audit.unwind.verdicts.image import NOWHERE
from unwind_audit.unwind.verdicts.machine import OTHER, Machine

FP: Final = 11
SP: Final = 13
LR: Final = 14
_PC: Final = 15
_ALWAYS: Final = 14
_MAX_CASES: Final = 4096


def arm_step(machine: Machine, word: int, vaddr: int) -> None:
    condition = word >> 28
    group = word >> 25 & 7
    rn = word >> 16 & 15
    rd = word >> 12 & 15
    if group == 5:
        target = vaddr + 8 + 4 * signed(word, 24)
        if condition > _ALWAYS:
            machine.go(CALL, target + (word >> 23 & 2))
        else:
            machine.go(CALL if word & 1 << 24 else JUMP if condition == _ALWAYS else BRANCH, target)
    elif condition > _ALWAYS:
        return
    elif word & 0x0FFFFFF0 == 0x012FFF30:  # blx
        machine.go(CALL, NOWHERE)
    elif _reads_literal(machine, word, vaddr + 8) and rd != FP:
        return
    elif word & 0x0FFFFFF0 in (0x079FF100, 0x008FF100):  # ldrls or addls to pc: a switch.
        machine.flow = INDIRECT
    elif condition != _ALWAYS:  # A conditional return or epilogue does not concern the path that goes on.
        if group < 4 and rd == FP and _writes_rd(word):
            machine.set(FP, OTHER)
    elif word & 0x0FFFFFF0 == 0x012FFF10:  # bx
        _set(machine, _PC, OTHER, word & 15 == LR)
    elif word & 0x0FF000F0 == 0x07F000F0:  # udf
        machine.flow = TRAP
    elif group == 4:
        _multiple(machine, word)
    elif group == 2:
        _single(machine, rd, rn, word & 0xFFF, word >> 24 & 1, word >> 23 & 1, word >> 21 & 1, word >> 20 & 1)
    elif group == 6:
        _vector_stack(machine, word)
    elif word & 0x0E5000F0 in (0x004000D0, 0x004000F0):  # ldrd, strd
        _double(
            machine, word, rd, rd + 1 & 15, word >> 4 & 0xF0 | word & 15, not word & 0x20, not word & 1 << 24
        )
    elif word >> 21 & 0x7F in (0x12, 0x14):  # sub and add of an immediate
        amount = _rotated(word & 0xFF, word >> 7 & 30)
        _set(machine, rd, machine.address(rn, amount if word & 1 << 23 else -amount), False)
    elif word & 0x0FEF0FF0 == 0x01A00000:  # mov
        _set(machine, rd, machine.registers[word & 15], word & 15 == LR)
    elif group < 4 and _writes_rd(word):
        _set(machine, rd, OTHER, False)


def _writes_rd(word: int) -> bool:
    group = word >> 25 & 7
    if group >= 2:  # Loads; the media instructions have pc here when they mean no register.
        return word >> 12 & 15 != _PC if group == 3 and word & 0x10 else bool(word & 1 << 20)
    if group == 0 and word & 0x90 == 0x90:  # Multiplications and halfword accesses.
        return bool(word & 1 << 20 and word & 0x60)
    return word >> 23 & 3 != 2 or word >> 20 & 0xFB == 0x30  # Comparisons write nothing; movw and movt do.


def _reads_literal(machine: Machine, word: int, pc: int) -> bool:
    """ldr or vldr from the pc. Thumb-2 encodes both as Arm does, but for the top bits of ldr."""
    if word & 0x0F7F0000 == 0x051F0000 and word >> 12 & 15 != _PC:
        offset, size = word & 0xFFF, 4
    elif word & 0x0F3F0E00 == 0x0D1F0A00:
        offset, size = 4 * (word & 0xFF), 8 if word & 0x100 else 4
    else:
        return False
    machine.literal = pc + (offset if word & 1 << 23 else -offset)
    machine.literal_size = size
    return True


def _rotated(value: int, by: int) -> int:
    return (value >> by | value << 32 - by) & 0xFFFFFFFF


def _set(machine: Machine, register: int, value: int, is_return: bool) -> None:
    if register == _PC:
        machine.flow = RETURN if is_return else INDIRECT
    else:
        machine.set(register, value)


def _multiple(machine: Machine, word: int) -> None:
    """ldm and stm, which Thumb-2 encodes alike."""
    base = word >> 16 & 15
    registers = [n for n in range(16) if word >> n & 1]
    up = bool(word & 1 << 23)
    size = 4 * len(registers)
    lowest = machine.address(base, (0 if up else -size) + (4 if up == bool(word & 1 << 24) else 0))
    if word & 1 << 21:
        machine.add(base, base, size if up else -size)
    for index, register in enumerate(registers):
        if word & 1 << 20:
            _set(machine, register, machine.at(lowest + 4 * index), True)
        else:
            machine.put(lowest + 4 * index, machine.registers[register])


def _single(
    machine: Machine, rt: int, base: int, offset: int, before: int, up: int, back: int, load: int
) -> None:
    offset = offset if up else -offset
    address = machine.address(base, offset if before else 0)
    if back or not before:
        machine.add(base, base, offset)
    if load:
        _set(machine, rt, machine.at(address), base == SP)
    else:
        machine.put(address, machine.registers[rt])


def _double(
    machine: Machine, word: int, first: int, second: int, offset: int, load: bool, after: bool
) -> None:
    base = word >> 16 & 15
    offset = offset if word & 1 << 23 else -offset
    address = machine.address(base, 0 if after else offset)
    if after or word & 1 << 21:
        machine.add(base, base, offset)
    if load:
        machine.set(first, machine.at(address))
        machine.set(second, machine.at(address + 4))
    else:
        machine.put(address, machine.registers[first])
        machine.put(address + 4, machine.registers[second])


def _vector_stack(machine: Machine, word: int) -> None:
    if word & 0x0E2F0E00 == 0x0C2D0A00:  # vpush, vpop
        machine.add(SP, SP, 4 * (word & 0xFF) * (1 if word & 1 << 23 else -1))


def thumb_step(machine: Machine, code: bytes, at: int, vaddr: int) -> int:
    half = code[at] | code[at + 1] << 8
    wide = half >= 0xE800
    conditional = machine.conditional > 0
    stepped = machine
    if conditional:  # In an IT block only branches, calls and literals count: the rest may be an epilogue.
        machine.conditional -= 1
        stepped = machine.copy()
    if wide:
        _thumb_32(stepped, code, at, half << 16 | code[at + 2] | code[at + 3] << 8, vaddr)
    else:
        _thumb_16(stepped, half, vaddr)
    if conditional:
        machine.go(CALL if stepped.flow == CALL else BRANCH if stepped.flow == JUMP else NEXT, stepped.target)
        machine.literal = stepped.literal
        machine.literal_size = stepped.literal_size
    return 4 if wide else 2


def _thumb_16(machine: Machine, half: int, vaddr: int) -> None:
    top = half >> 8
    high_rd = half >> 4 & 8 | half & 7
    if top >> 3 == 0x09:  # ldr from the pc
        machine.literal = (vaddr + 4 & ~3) + 4 * (half & 0xFF)
        machine.literal_size = 4
    elif top in (0xB4, 0xB5):  # push
        _multiple(machine, 0xE92D0000 | half & 0xFF | (half & 0x100) << 6)
    elif top in (0xBC, 0xBD):  # pop
        _multiple(machine, 0xE8BD0000 | half & 0xFF | (half & 0x100) << 7)
    elif top == 0xB0:
        machine.add(SP, SP, 4 * (half & 0x7F) * (-1 if half & 0x80 else 1))
    elif top >> 3 == 0x15:  # add to sp
        machine.add(top & 7, SP, 4 * (half & 0xFF))
    elif top >> 4 == 3:  # adds, subs
        machine.add(top & 7, top & 7, -(half & 0xFF) if top & 8 else half & 0xFF)
    elif top in (0x44, 0x46):  # add, mov
        source = half >> 3 & 15
        _set(machine, high_rd, machine.registers[source] if top == 0x46 else OTHER, source == LR)
    elif top == 0x47:
        machine.go(CALL if half & 0x80 else RETURN if half >> 3 & 15 == LR else INDIRECT, NOWHERE)
    elif top & 0xF5 == 0xB1:  # cbz, cbnz
        machine.go(BRANCH, vaddr + 4 + (half >> 3 & 0x40 | half >> 2 & 0x3E))
    elif top == 0xBF and half & 15:  # it
        machine.conditional = 4 if half & 1 else 3 if half & 2 else 2 if half & 4 else 1
    elif top == 0xDE:
        machine.flow = TRAP
    elif 0xD0 <= top <= 0xDD:
        machine.go(BRANCH, vaddr + 4 + 2 * signed(half, 8))
    elif top >> 3 == 0x1C:
        machine.go(JUMP, vaddr + 4 + 2 * signed(half, 11))


def _thumb_32(machine: Machine, code: bytes, at: int, word: int, vaddr: int) -> None:
    rn = word >> 16 & 15
    rt = word >> 12 & 15
    rd = word >> 8 & 15
    if word & 0xF8008000 == 0xF0008000:
        _thumb_branch(machine, word, vaddr)
    elif word & 0xFFFFFFE0 == 0xE8DFF000:
        _thumb_switch(machine, code, at + 4, vaddr + 4, 2 if word & 0x10 else 1)
    elif word & 0xFE400000 == 0xE8000000:
        _multiple(machine, word)
    elif word & 0xFE400000 == 0xE8400000 and word & 0x01200000:
        _double(machine, word, rt, rd, 4 * (word & 0xFF), bool(word & 1 << 20), not word & 1 << 24)
    elif word >> 25 == 0x76:
        if not _reads_literal(machine, word, vaddr + 4 & ~3):
            _vector_stack(machine, word)
    elif word & 0xFF7F0000 == 0xF85F0000:
        _reads_literal(machine, word & 0x0080FFFF | 0x051F0000, vaddr + 4 & ~3)
        _set(machine, rt, OTHER, False)
    elif word & 0xFFE00800 == 0xF8400800:  # ldr and str with an 8-bit offset
        _single(machine, rt, rn, word & 0xFF, word >> 10 & 1, word >> 9 & 1, word >> 8 & 1, word >> 20 & 1)
    elif word & 0xFFE00000 == 0xF8C00000:
        _single(machine, rt, rn, word & 0xFFF, 1, 1, 0, word >> 20 & 1)
    elif word & 0xFE100000 == 0xF8100000:  # Other loads; into the pc, the narrow ones are hints.
        if rt != _PC or word & 0x00600000 == 0x00400000:
            _set(machine, rt, OTHER, False)
    elif rd == _PC:
        return
    elif word & 0xFBE00000 in (0xF1000000, 0xF1A00000) or word & 0xFBF00000 in (0xF2000000, 0xF2A00000):
        amount = word >> 15 & 0x800 | word >> 4 & 0x700 | word & 0xFF  # add, sub; addw, subw
        if amount >> 10 and not word & 1 << 25:
            amount = _rotated(0x80 | amount & 0x7F, amount >> 7)
        machine.add(rd, rn, -amount if word & 1 << 23 else amount)
    elif word >> 27 == 0x1E or word >> 25 in (0x75, 0x7D):  # Data processing.
        machine.set(rd, OTHER)


def _thumb_branch(machine: Machine, word: int, vaddr: int) -> None:
    sign, j1, j2 = word >> 26 & 1, word >> 13 & 1, word >> 11 & 1
    if word & 0x5000:
        high = sign << 2 | (j1 ^ sign ^ 1) << 1 | j2 ^ sign ^ 1
        target = vaddr + 4 + signed(high << 22 | word >> 4 & 0x3FF000 | (word & 0x7FF) << 1, 25)
        machine.go(CALL if word & 0x4000 else JUMP, target if word & 0x1000 else target & ~3)
    elif word >> 23 & 7 != 7:
        high = sign << 2 | j2 << 1 | j1
        machine.go(BRANCH, vaddr + 4 + signed(high << 18 | word >> 4 & 0x3F000 | (word & 0x7FF) << 1, 21))


def _thumb_switch(machine: Machine, code: bytes, at: int, table: int, width: int) -> None:
    """tbb and tbh. The table ends where its first case begins."""
    cases: list[int] = []
    size = 0
    limit = min(_MAX_CASES * width, len(code) - at - 1)
    while size < limit:
        distance = 2 * (code[at + size] | (code[at + size + 1] << 8 if width == 2 else 0))
        size += width
        if distance < size:
            break
        cases.append(table + distance)
        limit = min(limit, distance)
    machine.flow = TABLE
    machine.cases = cases
    machine.literal = table
    machine.literal_size = size
