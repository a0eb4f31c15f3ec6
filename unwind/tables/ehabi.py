"""Reads the exception tables of 32-bit Arm: .ARM.exidx and .ARM.extab (Arm's `ehabi32`, sections 6 to 10)."""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from typing import Final

from unwind_audit.errors import LimitExceeded, MalformedInput
from unwind_audit.unwind.elf.file import EM_ARM, Elf
from unwind_audit.unwind.elf.words import signed
from unwind_audit.unwind.tables.step import Step, SymbolicFrame

MAX_EXIDX_ENTRIES: Final = 4_000_000
_PT_ARM_EXIDX: Final = 0x70000001
_CANNOT_UNWIND: Final = 1
_COMPACT: Final = 0x80000000
_FINISH: Final = 0xB0
_SP, _LR, _PC = 13, 14, 15
_PRESERVED: Final = frozenset(range(4, 12))


class ExceptionIndex:
    """Pairs of words: a function's start, and its unwinding instructions or the way to them."""

    name = ".ARM.exidx"

    def __init__(self, elf: Elf, vaddr: int, data: bytes) -> None:
        self._elf = elf
        pairs = enumerate(struct.iter_unpack(elf.order + "II", data[: len(data) & ~7]))
        self._entries = sorted(
            (vaddr + 8 * n + signed(start, 31) & ~1, vaddr + 8 * n + 4, word) for n, (start, word) in pairs
        )
        self.starts = [start for start, _, word in self._entries if word != _CANNOT_UNWIND]

    def instructions_at(self, vaddr: int) -> bytes | None:
        """Returns the instructions of the entry that covers `vaddr`, unless it says that the code cannot be
        unwound.
        """
        index = bisect_right(self._entries, (vaddr + 1,)) - 1
        if index < 0 or self._entries[index][2] == _CANNOT_UNWIND:
            return None
        _, at, word = self._entries[index]
        if not word & _COMPACT:
            at += signed(word, 31)
            word = self._word(at)
        if not word & _COMPACT:  # A personality routine. Those of GCC and LLVM go on in this way.
            at += 4
            count, *first = self._word(at).to_bytes(4, "big")
        elif word >> 24 == 0x80:
            count, first = 0, list(word.to_bytes(4, "big")[1:])
        elif word >> 24 in (0x81, 0x82):
            count, *first = word.to_bytes(4, "big")[1:]
        else:
            raise MalformedInput(f"{self.name}: unknown personality {word >> 24:#x} at {at:#x}")
        return bytes(first) + b"".join(self._word(at + 4 + 4 * n).to_bytes(4, "big") for n in range(count))

    def step_at(self, vaddr: int) -> Step | None:
        instructions = self.instructions_at(vaddr)
        return None if instructions is None else step_by(instructions)

    def _word(self, vaddr: int) -> int:
        data = self._elf.read_vaddr(vaddr, 4)
        if len(data) < 4:
            raise MalformedInput(f"{self.name}: an entry leads to {vaddr:#x}, outside the file")
        return int.from_bytes(data, "big" if self._elf.big_endian else "little")


def exidx(elf: Elf) -> ExceptionIndex | None:
    area = elf.section(ExceptionIndex.name) or elf.segment(_PT_ARM_EXIDX)
    if area is None or elf.machine != EM_ARM:
        return None
    if area.size > 8 * MAX_EXIDX_ENTRIES:
        raise LimitExceeded(f".ARM.exidx has more entries than the limit of {MAX_EXIDX_ENTRIES:,}")
    return ExceptionIndex(elf, area.vaddr, elf.read_vaddr(area.vaddr, area.size))


def step_by(instructions: bytes) -> Step | None:
    """Returns the step that the instructions make, or None if they refuse to unwind or do what no step can
    say.
    """
    frame, stream = SymbolicFrame(), iter(instructions)
    for opcode in stream:
        if opcode == _FINISH:
            break
        if not _execute(frame, opcode, stream):
            return None
    if _PC in frame.registers:
        frame.registers[_LR] = frame.get(_PC)
    return frame.step_to_here(_SP, _LR, _PRESERVED)


def _execute(frame: SymbolicFrame, opcode: int, stream: Iterator[int]) -> bool:
    if opcode < 0x80:
        frame.add(_SP, _SP, (4 * (opcode & 0x3F) + 4) * (-1 if opcode & 0x40 else 1))
    elif opcode < 0x90:
        mask = (opcode & 0xF) << 12 | _operand(stream) << 4
        _pop(frame, mask)
        return mask != 0
    elif opcode < 0xA0 and opcode & 0xF not in (_SP, _PC):
        frame.add(_SP, opcode & 0xF, 0)
    elif 0xA0 <= opcode < 0xB0:
        _pop(frame, (2 << (opcode & 7)) - 1 << 4 | (opcode & 8) << 11)
    elif opcode == 0xB1:
        _pop(frame, _operand(stream) & 0xF)
    else:
        frame.add(_SP, _SP, _skipped(opcode, stream))
    return True


def _skipped(opcode: int, stream: Iterator[int]) -> int:
    """Returns the stack space of what we do not track: floating-point registers and the like."""
    if opcode == 0xB2:
        value = 0
        for shift in range(0, 35, 7):
            byte = _operand(stream)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return 0x204 + 4 * value
    elif opcode in (0xB3, 0xC6, 0xC8, 0xC9):
        return 8 * (_operand(stream) & 0xF) + (12 if opcode == 0xB3 else 8)
    elif 0xB8 <= opcode <= 0xC5 or 0xD0 <= opcode <= 0xD7:
        return 8 * (opcode & 7) + (12 if opcode < 0xC0 else 8)
    elif opcode == 0xC7:
        return 4 * (_operand(stream) & 0xF).bit_count()
    elif opcode in (0xB4, 0xB5):  # Pop the authentication code; use sp to check it.
        return 4 if opcode == 0xB4 else 0
    raise MalformedInput(f".ARM.exidx: bad unwinding instruction {opcode:#x}")


def _operand(stream: Iterator[int]) -> int:
    byte = next(stream, None)
    if byte is None:
        raise MalformedInput(".ARM.exidx: an entry ends inside an unwinding instruction")
    return byte


def _pop(frame: SymbolicFrame, mask: int) -> None:
    registers = [register for register in range(16) if mask >> register & 1]
    popped = {register: frame.fetch(_SP, 4 * n) for n, register in enumerate(registers)}
    frame.add(_SP, _SP, 4 * len(registers))
    frame.registers |= popped
