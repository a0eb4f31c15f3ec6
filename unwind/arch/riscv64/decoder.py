"""Decodes what RISC-V instructions do to registers, the stack and the pc.

Judging and the reference walk share it.
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.elf.words import signed
from unwind_audit.unwind.tables.processor import BRANCH, CALL, INDIRECT, JUMP, RETURN, TRAP, Processor
from unwind_audit.unwind.verdicts.image import NOWHERE

RA: Final = 1
SP: Final = 2
FP: Final = 8
AUIPC: Final = 0x17
JALR: Final = 0x67
JAL: Final = 0x6F


def execute(machine: Processor, word: int, vaddr: int) -> int:
    """Applies the instruction that `word` begins with, and returns its size. It never writes to x0.

    A jump that links through another register than ra is given as a plain jump.
    """
    if word & 3 != 3:
        _compressed(machine, word & 0xFFFF, vaddr)
        return 2
    opcode = word & 0x7F
    rd = word >> 7 & 31
    rs1 = word >> 15 & 31
    width = word >> 12 & 7
    if opcode == 0x23:
        if width == 3:  # sd
            machine.store(word >> 20 & 31, rs1, signed(word >> 25 << 5 | rd, 12))
    elif opcode == 0x63:
        offset = word >> 19 & 0x1000 | word << 4 & 0x800 | word >> 20 & 0x7E0 | word >> 7 & 0x1E
        machine.go(BRANCH, vaddr + signed(offset, 13))
    elif opcode == JAL:
        offset = word >> 11 & 0x100000 | word & 0xFF000 | word >> 9 & 0x800 | word >> 20 & 0x7FE
        machine.go(CALL if rd == RA else JUMP, vaddr + signed(offset, 21))
    elif opcode == JALR:
        _jump_to_register(machine, rd, rs1)
    elif not rd:
        pass
    elif opcode in (0x13, 0x1B) and width == 0:  # addi, addiw
        machine.add(rd, rs1, signed(word >> 20, 12))
    elif opcode == 0x03 and width == 3:  # ld
        machine.load(rd, rs1, signed(word >> 20, 12))
    elif word & 0xBE00707F == 0x33:  # add, sub
        machine.add_register(rd, rs1, word >> 20 & 31, -1 if word >> 30 else 1)
    elif opcode == 0x33 and rs1 == SP:
        machine.add_unknown(rd, SP)
    elif opcode == 0x37:  # lui
        machine.set_constant(rd, signed(word & ~0xFFF, 32))
    elif opcode in (0x03, 0x13, AUIPC, 0x1B, 0x2F, 0x33, 0x3B, 0x73):
        machine.clobber(rd)
    return 4


def _jump_to_register(machine: Processor, link: int, base: int) -> None:
    if link == RA:
        machine.go(CALL, NOWHERE)
    else:
        machine.go_via(RETURN if base == RA else INDIRECT, base)


def _compressed(machine: Processor, half: int, vaddr: int) -> None:
    kind = (half & 3) << 4 | half >> 13  # The quadrant, then funct3.
    rd = half >> 7 & 31
    rs2 = half >> 2 & 31
    if half in (0, 0x9002):  # unimp, c.ebreak
        machine.flow = TRAP
    elif kind == 0x00:  # c.addi4spn
        machine.add(8 + (rs2 & 7), SP, half >> 7 & 0x30 | half >> 1 & 0x3C0 | half >> 4 & 4 | half >> 2 & 8)
    elif kind == 0x02:  # c.lw
        machine.clobber(8 + (rs2 & 7))
    elif kind == 0x03:  # c.ld
        machine.load(8 + (rs2 & 7), 8 + (rd & 7), half >> 7 & 0x38 | half << 1 & 0xC0)
    elif kind == 0x07:  # c.sd
        machine.store(8 + (rs2 & 7), 8 + (rd & 7), half >> 7 & 0x38 | half << 1 & 0xC0)
    elif kind == 0x14:  # Arithmetic on x8 to x15.
        machine.clobber(8 + (rd & 7))
    elif kind == 0x15:  # c.j
        offset = half >> 1 & 0xB40 | half >> 7 & 0x10 | half << 2 & 0x400 | half << 1 & 0x80
        machine.go(JUMP, vaddr + signed(offset | half >> 2 & 0xE | half << 3 & 0x20, 12))
    elif kind in (0x16, 0x17):  # c.beqz, c.bnez
        offset = half >> 4 & 0x100 | half >> 7 & 0x18 | half << 1 & 0xC0 | half >> 2 & 6 | half << 3 & 0x20
        machine.go(BRANCH, vaddr + signed(offset, 9))
    elif kind == 0x27:  # c.sdsp
        machine.store(rs2, SP, half >> 7 & 0x38 | half >> 1 & 0x1C0)
    elif kind == 0x24 and not rs2:  # c.jr, c.jalr
        _jump_to_register(machine, half >> 12 & 1, rd)
    elif rd:
        _compressed_write(machine, half, kind, rd, rs2)


def _compressed_write(machine: Processor, half: int, kind: int, rd: int, rs2: int) -> None:
    """Executes the compressed instructions that can name any register as their destination."""
    if kind in (0x10, 0x11):  # c.addi, c.addiw
        machine.add(rd, rd, _small_immediate(half))
    elif kind == 0x12:  # c.li
        machine.set_constant(rd, _small_immediate(half))
    elif kind == 0x13 and rd == SP:  # c.addi16sp
        offset = (
            half >> 3 & 0x200 | half >> 2 & 0x10 | half << 1 & 0x40 | half << 4 & 0x180 | half << 3 & 0x20
        )
        machine.add(SP, SP, signed(offset, 10))
    elif kind == 0x13:  # c.lui
        machine.set_constant(rd, _small_immediate(half) * 4096)
    elif kind == 0x23:  # c.ldsp
        machine.load(rd, SP, half >> 7 & 0x20 | half >> 2 & 0x18 | half << 4 & 0x1C0)
    elif kind == 0x24 and half & 0x1000:  # c.add
        machine.add_register(rd, rd, rs2, 1)
    elif kind == 0x24:  # c.mv
        machine.add(rd, rs2, 0)
    elif kind in (0x20, 0x22):  # c.slli, c.lwsp
        machine.clobber(rd)


def _small_immediate(half: int) -> int:
    return signed(half >> 7 & 0x20 | half >> 2 & 31, 6)
