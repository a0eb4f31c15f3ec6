"""Runs the few x86 instructions between a sample and `ret` in thunks, crt code and libc's assembly.

Compilers describe all their code on x86, so this is no full decoder: a path ends at any other instruction.
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.elf.words import signed
from unwind_audit.unwind.walks.symbolic_machine import ExecutableBytes, SymbolicMachine

ENDBR: Final = b"\xf3\x0f\x1e"
_LONGEST_INSTRUCTION: Final = 15
_LONGEST_CALL: Final = 7
_HARMLESS: Final = (0x90, 0xA4, 0xA5, 0xAA, 0xAB, 0xFC)  # nop, movs, stos, cld
_COMPARISONS: Final = (0x38, 0x39, 0x3A, 0x3B, 0x84, 0x85)
_ARITHMETIC: Final = (0x01, 0x09, 0x21, 0x29, 0x31, 0x89)  # Into r/m; with bit 1 set, into the register.
_IMMEDIATE_SIZES: Final = {0x81: 4, 0x83: 1, 0xC1: 1, 0xD1: 0}
_ADD: Final = 0
_SUB: Final = 5
_CMP: Final = 7


def _operand_size(code: bytes) -> int:
    """Returns the size of a ModRM byte, with the SIB byte and displacement that it calls for."""
    mode, base = code[0] >> 6, code[0] & 7
    has_sib = mode != 3 and base == 4
    is_absolute = mode == 0 and (code[1] & 7 if has_sib else base) == 5
    return 1 + has_sib + (4 if is_absolute else (0, 1, 4, 0)[mode])


def follows_call(code: ExecutableBytes, vaddr: int) -> bool:
    before = code.read(vaddr - _LONGEST_CALL, _LONGEST_CALL + 1)
    return before[_LONGEST_CALL - 5] == 0xE8 or any(
        before[at] == 0xFF
        and before[at + 1] >> 3 & 7 == 2
        and at + 1 + _operand_size(before[at + 1 :]) == _LONGEST_CALL
        for at in range(_LONGEST_CALL - 1)
    )


class Epilogue:
    def __init__(self, word_size: int, columns: tuple[int, ...], return_column: int) -> None:
        """Takes the DWARF numbers of the registers as `columns`, in the order of their encoding."""
        self._word_size = word_size
        self._columns = columns
        self._sp, self._fp = columns[4:6]
        self._return_column = return_column

    def execute(self, machine: SymbolicMachine) -> None:
        code = machine.code.read(machine.pc, _LONGEST_INSTRUCTION)
        if code.startswith(ENDBR):
            machine.pc += 4
            return
        at = int(code[0] == 0xF3)  # rep
        rex = code[at] if self._word_size == 8 and code[at] >> 4 == 4 else 0
        at += bool(rex)
        opcode = code[at]
        machine.pc += at + 1
        if opcode & ~2 in _ARITHMETIC or opcode in _COMPARISONS or opcode in _IMMEDIATE_SIZES:
            self._with_operands(machine, opcode, rex, code[at + 1 :])
        elif opcode >> 4 == 7 or opcode == 0xEB:  # jcc, jmp
            machine.pc += 1
            target = machine.pc + signed(code[at + 1], 8)
            machine.fork(target)
            machine.halted = opcode == 0xEB
        elif opcode not in _HARMLESS:
            self._on_stack(machine, opcode, self._columns[rex << 3 & 8 | opcode & 7])

    def _on_stack(self, machine: SymbolicMachine, opcode: int, register: int) -> None:
        if opcode >> 3 == 0x0A:  # push
            machine.store(register, self._sp, -self._word_size)
            machine.add(self._sp, self._sp, -self._word_size)
        elif opcode >> 3 == 0x0B:
            self._pop(machine, register)
        elif opcode == 0xC9:  # leave
            machine.add(self._sp, self._fp, 0)
            self._pop(machine, self._fp)
        elif opcode == 0xC3:  # ret
            self._pop(machine, self._return_column)
            machine.leave(self._return_column)
        else:
            machine.halted = True

    def _pop(self, machine: SymbolicMachine, register: int) -> None:
        value = machine.fetch(self._sp, 0)
        machine.add(self._sp, self._sp, self._word_size)
        machine.registers[register] = value

    def _with_operands(self, machine: SymbolicMachine, opcode: int, rex: int, code: bytes) -> None:
        size, immediate_size = _operand_size(code), _IMMEDIATE_SIZES.get(opcode, 0)
        machine.pc += size + immediate_size
        operation, is_direct = code[0] >> 3 & 7, code[0] >> 6 == 3
        named, other = self._columns[rex << 1 & 8 | operation], self._columns[rex << 3 & 8 | code[0] & 7]
        has_immediate = opcode in (0x81, 0x83)
        if opcode in _COMPARISONS or (has_immediate and operation == _CMP):
            return
        if is_direct and opcode in (0x89, 0x8B):  # mov
            machine.add(*((named, other) if opcode & 2 else (other, named)), 0)
        elif is_direct and has_immediate and operation in (_ADD, _SUB):
            amount = int.from_bytes(code[size : size + immediate_size], "little", signed=True)
            machine.add(other, other, amount if operation == _ADD else -amount)
        elif opcode & 2 and not has_immediate:
            machine.clobber(named)
        elif is_direct:
            machine.clobber(other)
        else:  # A store, perhaps over the return address, as in a retpoline.
            machine.halted = True
