"""64-bit RISC-V.

s0 - 8    ra, the return address
s0 - 16   the caller's s0
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.elf.words import little_word, signed
from unwind_audit.unwind.tables.cfi_program import OFFSET, SAME_VALUE, RowCursor, packed
from unwind_audit.unwind.verdicts.image import NOWHERE, Image
from unwind_audit.unwind.verdicts.isa import BREAKS, KEEPS, SKIPS, UNSURE, Isa, any_run_of
from unwind_audit.unwind.verdicts.machine import (
    BRANCH,
    CALL,
    ENTRY_SP,
    INDIRECT,
    JUMP,
    LOWEST_STACK,
    NEXT,
    OTHER,
    RETURN,
    RETURN_ADDRESS,
    TRAP,
    Machine,
)

_LINK: Final = 1
_SP: Final = 2
_ALTERNATE_LINK: Final = 5
_FP: Final = 8
_NAMES: Final = (
    "zero ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6"
)
_AUIPC: Final = 0x17
_JALR: Final = 0x67
_JAL: Final = 0x6F
_JR_T0: Final = 0x00028067
_C_JR_T0: Final = 0x8282
_LONGEST_OUTLINED: Final = 128
_MILLICODE_MARK: Final = (
    ENTRY_SP + 8
)  # A slot of the caller's, which notes that __riscv_save_N made the frame.


class Riscv64(Isa):
    def __init__(self, image: Image) -> None:
        super().__init__(image, _NAMES.split(), _SP, _FP, _LINK)
        self.alignment = 2
        self.padding = any_run_of(rb"\x13\x00\x00\x00|[\x00\x01]\x00")

    def call_state(self, machine: Machine) -> int:
        if machine.at(_MILLICODE_MARK) == RETURN_ADDRESS and machine.registers[_FP] > LOWEST_STACK:
            return UNSURE
        return self.record_standing(machine, -16, -8)

    def row_call_state(self, row: RowCursor) -> int:
        rule = row.fp_rule
        if not rule or rule == SAME_VALUE:
            return SKIPS
        # The CFA lies above s0 by the registers that a variadic function saves.
        linked = rule == packed(OFFSET, -row.cfa_offset - 16) and row.return_rule == rule + packed(0, 8)
        return KEEPS if linked and row.cfa_register == _FP else BREAKS

    def next_call(self, code: bytes, at: int, end: int) -> int:
        while at < end:
            word = little_word(code, at)
            if word & 0xFFF in (_LINK << 7 | _JAL, _LINK << 7 | _JALR):
                return at
            if word & 0xF07F == 0x9002 and word & 0xF80:  # c.jalr
                return at
            at += 4 if word & 3 == 3 else 2
        return -1

    def step(self, machine: Machine, code: bytes, at: int, vaddr: int) -> int:
        word = little_word(code, at)
        if word & 3 != 3:
            _compressed(machine, word & 0xFFFF, vaddr)
            return 2
        opcode = word & 0x7F
        rd = word >> 7 & 31
        rs1 = word >> 15 & 31
        width = word >> 12 & 7
        if opcode == 0x13 and width == 0:  # addi
            _set(machine, rd, machine.address(rs1, signed(word >> 20, 12)))
        elif opcode == 0x03 and width == 3:  # ld
            _set(machine, rd, machine.at(machine.address(rs1, signed(word >> 20, 12))))
        elif opcode == 0x23 and width == 3:  # sd
            address = machine.address(rs1, signed(word >> 25 << 5 | rd, 12))
            machine.store(address, machine.registers[word >> 20 & 31])
        elif opcode == 0x63:
            offset = word >> 19 & 0x1000 | word << 4 & 0x800 | word >> 20 & 0x7E0 | word >> 7 & 0x1E
            machine.go(BRANCH, vaddr + signed(offset, 13))
        elif opcode == _JAL:
            offset = word >> 11 & 0x100000 | word & 0xFF000 | word >> 9 & 0x800 | word >> 20 & 0x7FE
            target = vaddr + signed(offset, 21)
            if rd != _ALTERNATE_LINK or not self._run_outlined(machine, self.image.target(vaddr, 4, target)):
                _jump(machine, rd, target)
        elif opcode == _JALR:
            target = self._far_target(code, at, vaddr, rs1)
            if rd != _ALTERNATE_LINK or not self._run_outlined(machine, target):
                _jump_to_register(machine, rd, rs1, target)
        elif opcode == 0x33 and rs1 == _SP and rd:
            machine.add_unknown(rd, _SP)
        elif opcode in (0x03, 0x13, _AUIPC, 0x1B, 0x2F, 0x33, 0x37, 0x3B, 0x73):
            _set(machine, rd, OTHER)
        return 4

    def _run_outlined(self, machine: Machine, target: int) -> bool:
        """Clang's -Oz moves straight runs of code, even of prologues, to routines that return through t0."""
        code = self.image.read(target, _LONGEST_OUTLINED) + bytes(4)
        callee = machine.copy()
        at = 0
        while at + 4 < len(code) and callee.flow == NEXT and callee.moves == machine.moves:
            word = little_word(code, at)
            if word == _JR_T0 or word & 0xFFFF == _C_JR_T0:
                machine.adopt(callee)
                return True
            if word & 0x7F in (_JAL, _JALR):
                break
            at += self.step(callee, code, at, target + at)
        return False

    def _far_target(self, code: bytes, at: int, vaddr: int, base: int) -> int:
        """Of a jalr that follows its auipc, which is what an object file relocates."""
        upper = little_word(code, at - 4) if at >= 4 else 0
        if upper & 0xFFF != base << 7 | _AUIPC:
            return NOWHERE
        distance = signed(upper & ~0xFFF, 32) + signed(little_word(code, at) >> 20, 12)
        return self.image.target(vaddr - 4, 4, vaddr - 4 + distance)


def _set(machine: Machine, register: int, value: int) -> None:
    if register:
        machine.set(register, value)


def _jump(machine: Machine, link: int, target: int) -> None:
    if link == _LINK:
        machine.go(CALL, target)
    elif not link:
        machine.go(JUMP, target)
    elif link == _ALTERNATE_LINK and not machine.has_frame():  # -msave-restore
        machine.store(ENTRY_SP - 8, machine.registers[_LINK])
        machine.store(_MILLICODE_MARK, RETURN_ADDRESS)
        machine.set(_SP, OTHER)


def _jump_to_register(machine: Machine, link: int, base: int, target: int) -> None:
    if link or target != NOWHERE:
        _jump(machine, link, target)
    else:
        machine.flow = RETURN if base == _LINK else INDIRECT


def _compressed(machine: Machine, half: int, vaddr: int) -> None:
    kind = (half & 3) << 4 | half >> 13  # The quadrant, then funct3.
    rd = half >> 7 & 31
    rs2 = half >> 2 & 31
    if half in (0, 0x9002):  # unimp, c.ebreak
        machine.flow = TRAP
    elif kind == 0x00:  # c.addi4spn
        machine.add(8 + (rs2 & 7), _SP, half >> 7 & 0x30 | half >> 1 & 0x3C0 | half >> 4 & 4 | half >> 2 & 8)
    elif kind == 0x02:  # c.lw
        machine.set(8 + (rs2 & 7), OTHER)
    elif kind in (0x03, 0x07):  # c.ld, c.sd
        address = machine.address(8 + (rd & 7), half >> 7 & 0x38 | half << 1 & 0xC0)
        if kind == 0x03:
            machine.set(8 + (rs2 & 7), machine.at(address))
        else:
            machine.store(address, machine.registers[8 + (rs2 & 7)])
    elif kind == 0x10:  # c.addi
        _set(machine, rd, machine.address(rd, signed(half >> 7 & 0x20 | rs2, 6)))
    elif kind == 0x13 and rd == _SP:  # c.addi16sp
        offset = (
            half >> 3 & 0x200 | half >> 2 & 0x10 | half << 1 & 0x40 | half << 4 & 0x180 | half << 3 & 0x20
        )
        machine.add(_SP, _SP, signed(offset, 10))
    elif kind == 0x14:  # Arithmetic on x8 to x15.
        machine.set(8 + (rd & 7), OTHER)
    elif kind == 0x15:  # c.j
        offset = half >> 1 & 0xB40 | half >> 7 & 0x10 | half << 2 & 0x400 | half << 1 & 0x80
        machine.go(JUMP, vaddr + signed(offset | half >> 2 & 0xE | half << 3 & 0x20, 12))
    elif kind in (0x16, 0x17):  # c.beqz, c.bnez
        offset = half >> 4 & 0x100 | half >> 7 & 0x18 | half << 1 & 0xC0 | half >> 2 & 6 | half << 3 & 0x20
        machine.go(BRANCH, vaddr + signed(offset, 9))
    elif kind == 0x23:  # c.ldsp
        offset = half >> 7 & 0x20 | half >> 2 & 0x18 | half << 4 & 0x1C0
        _set(machine, rd, machine.at(machine.address(_SP, offset)))
    elif kind == 0x27:  # c.sdsp
        machine.store(machine.address(_SP, half >> 7 & 0x38 | half >> 1 & 0x1C0), machine.registers[rs2])
    elif kind == 0x24 and not rs2:  # c.jr, c.jalr
        _jump_to_register(machine, half >> 12 & 1, rd, NOWHERE)
    elif kind == 0x24:  # c.mv, c.add
        _set(machine, rd, OTHER if half & 0x1000 else machine.registers[rs2])
    elif kind in (0x11, 0x12, 0x13, 0x20, 0x22):
        _set(machine, rd, OTHER)


def isa(image: Image) -> Isa:
    return Riscv64(image)
