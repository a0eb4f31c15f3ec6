"""What A32 instructions do to the frame, and the parts that Thumb shares with them."""

from unwind_audit.unwind.elf.words import signed
from unwind_audit.unwind.walks.symbolic_machine import SymbolicMachine

IP, SP, LR, PC = 12, 13, 14, 15
_ALWAYS, _UNCONDITIONAL = 0xE, 0xF
_SUB, _ADD, _MOV = 2, 4, 13
_LONGEST_CONDITIONAL_RUN = 8


def is_a32_call(word: int) -> bool:
    return word >> 24 & 0xF == 0xB or word >> 25 == 0x7D or word & 0x0FFFFFF0 == 0x012FFF30  # bl, blx, blx


def execute_a32(machine: SymbolicMachine) -> None:
    word = machine.code.u32(machine.pc)
    machine.pc += 4
    condition, group = word >> 28, word >> 25 & 7
    if condition < _ALWAYS:  # Either all that share the condition run, or none.
        run = range(machine.pc, machine.pc + 4 * _LONGEST_CONDITIONAL_RUN, 4)
        machine.fork(next((at for at in run if machine.code.u32(at) >> 28 != condition), machine.pc))
    if is_a32_call(word):
        machine.called = True
    elif condition == _UNCONDITIONAL:
        pass
    elif not word or word & 0x0FF000F0 == 0x07F000F0:  # padding, udf
        machine.halted = True
    elif group == 5:  # b
        machine.pc += 4 + 4 * signed(word, 24)
    elif word & 0x0FFFFFF0 == 0x012FFF10:  # bx
        jump(machine, word & 15)
    elif group == 4:
        transfer_many(machine, word)
    elif group == 2:
        _transfer(machine, word, [word >> 12 & 15], word & 0xFFF, word >> 20 & 1)
    elif word & 0x0E5000D0 == 0x004000D0:  # ldrd, strd
        first = word >> 12 & 15
        _transfer(machine, word, [first, first + 1], word >> 4 & 0xF0 | word & 15, ~word >> 5 & 1)
    elif group == 6:
        transfer_floats(machine, word)
    elif group < 2:
        _compute(machine, word)
    elif group == 3 and word & 0x00100010 == 0x00100000:  # ldr with an index
        write(machine, word >> 12 & 15)


def _transfer(machine: SymbolicMachine, word: int, registers: list[int], offset: int, is_load: int) -> None:
    offset *= 1 if word >> 23 & 1 else -1
    before = word >> 24 & 1
    moved = offset if word >> 21 & 1 or not before else 0
    transfer(machine, registers, word >> 16 & 15, offset if before else 0, moved, is_load)


def _compute(machine: SymbolicMachine, word: int) -> None:
    operation, source, target = word >> 21 & 15, word >> 16 & 15, word >> 12 & 15
    sign, is_immediate, is_plain = 1 if operation == _ADD else -1, word >> 25 & 1, not word & 0xFF0
    rotation = 2 * (word >> 8 & 15)
    immediate = ((word & 0xFF) * 0x1_0000_0001 >> rotation) & 0xFFFFFFFF
    if word & 0x0FF00000 == 0x03000000:  # movw
        machine.set_constant(target, source << 12 | word & 0xFFF)
    elif word & 0x0FF00000 == 0x03400000 or (not is_immediate and word & 0x90 == 0x90):  # movt; mul, ldrh
        machine.clobber(target if word & 0x02000060 else source)
    elif 8 <= operation <= 11:  # Comparisons and hints.
        pass
    elif target == PC and operation == _MOV and is_plain and not is_immediate:
        jump(machine, word & 15)
    elif target == PC or (source == PC and operation != _MOV):
        write(machine, target)
    elif operation in (_ADD, _SUB) and is_immediate:
        machine.add(target, source, sign * immediate)
    elif operation in (_ADD, _SUB) and is_plain:
        machine.add_register(target, source, word & 15, sign)
    elif operation == _MOV and is_immediate:
        machine.set_constant(target, immediate)
    elif operation == _MOV and is_plain and word & 15 != PC:
        machine.add(target, word & 15, 0)
    else:
        machine.clobber(target)


def write(machine: SymbolicMachine, register: int) -> None:
    """The register gets a value that we do not follow."""
    machine.clobber(register)
    machine.halted = register == PC


def jump(machine: SymbolicMachine, register: int) -> None:
    """Through lr it is a return, and through ip a tail call. Any other may be a jump table."""
    if register in (LR, IP):
        machine.leave(LR)
    else:
        machine.halted = True


def transfer(
    machine: SymbolicMachine, registers: list[int], base: int, at: int, moved: int, is_load: int
) -> None:
    """Loads or stores consecutive words from `base` + `at`, and adds `moved` to `base`."""
    machine.clobber(PC)
    loaded = {}
    for n, register in enumerate(registers):
        if is_load:
            loaded[register] = machine.fetch(base, at + 4 * n)
        else:
            machine.store(register, base, at + 4 * n)
    machine.add(base, base, moved)
    machine.registers |= loaded
    if PC in loaded:
        machine.leave(LR if base == IP and len(loaded) == 1 else PC)  # A PLT entry ends in ldr pc, [ip].


def transfer_many(machine: SymbolicMachine, word: int) -> None:
    """ldm and stm, whose wide Thumb forms have the same fields."""
    registers = [register for register in range(16) if word >> register & 1]
    size, upwards, before = 4 * len(registers), word >> 23 & 1, word >> 24 & 1
    at = 4 * before if upwards else 4 * (1 - before) - size
    moved = (size if upwards else -size) * (word >> 21 & 1)
    transfer(machine, registers, word >> 16 & 15, at, moved, word >> 20 & 1)


def transfer_floats(machine: SymbolicMachine, word: int) -> None:
    """vpush and vpop matter only for moving sp. Thumb has the same fields."""
    if word >> 21 & 1:
        base = word >> 16 & 15
        machine.add(base, base, 4 * (word & 0xFF) * (1 if word >> 23 & 1 else -1))
