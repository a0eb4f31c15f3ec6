"""Evaluates DWARF expressions, as far as call frame information may use them (DWARF 5, section 2.5)."""

# Hot: compiled by mypyc.

import operator
from collections.abc import Callable
from typing import Final, NamedTuple

from unwind_audit.errors import LimitExceeded
from unwind_audit.unwind.elf.words import Reader, signed

MAX_EXPRESSION_STEPS: Final = 256

_DEREF: Final = 0x06
_PLUS_UCONST: Final = 0x23
_LIT0: Final = 0x30
_BREG0: Final = 0x70
_BREGX: Final = 0x92
_UNSIGNED: Final[dict[int, Callable[[int, int], int]]] = {
    0x1A: operator.and_,
    0x1C: operator.sub,
    0x1D: operator.mod,
    0x1E: operator.mul,
    0x21: operator.or_,
    0x22: operator.add,
    0x24: lambda value, bits: value << min(bits, 64),
    0x25: lambda value, bits: value >> min(bits, 64),
    0x27: operator.xor,
}
_SIGNED: Final[dict[int, Callable[[int, int], int]]] = {
    0x1B: lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
    0x26: lambda value, bits: value >> (bits if 0 <= bits < 64 else 64),
    0x29: operator.eq,
    0x2A: operator.ge,
    0x2B: operator.gt,
    0x2C: operator.le,
    0x2D: operator.lt,
    0x2E: operator.ne,
}
_UNARY: Final[dict[int, Callable[[int], int]]] = {0x19: abs, 0x1F: operator.neg, 0x20: operator.invert}


def register_plus(register: int, offset: int, *, load: bool = False) -> bytes:
    """Returns the expression for a register plus an offset; with `load`, for the word at that address."""
    code = bytearray([_BREGX])
    for number in (register, offset):  # A number that is not negative is the same as ULEB and SLEB.
        while not -0x40 <= number < 0x40:
            code.append(number & 0x7F | 0x80)
            number >>= 7
        code.append(number & 0x7F)
    return bytes(code) + bytes([_DEREF] if load else [])


class RegisterSum(NamedTuple):
    """Stands for a register plus `addend`; with `loads`, the word at the register plus `offset`, plus
    `addend`.
    """

    register: int
    offset: int
    loads: bool
    addend: int


def as_register_sum(code: bytes) -> RegisterSum | None:
    """Returns the expression as a sum, or None if it has another form. Realigning code keeps its CFA so."""
    if not code or not _BREG0 <= code[0] < _BREG0 + 32:
        return None
    reader = Reader("expression", code, 0, 8, False)
    register = reader.byte() - _BREG0
    offset = reader.sleb()
    if reader.at == len(code):
        return RegisterSum(register, 0, False, offset)
    if reader.byte() != _DEREF:
        return None
    addend = 0
    if reader.at < len(code) and code[reader.at] == _PLUS_UCONST:
        reader.skip(1)
        addend = reader.uleb()
    return RegisterSum(register, offset, True, addend) if reader.at == len(code) else None


class Evaluator:
    """Runs expressions.

    `register(number)` and `memory(address, size)` give a value, or a negative number if they cannot.
    """

    def __init__(
        self,
        word_size: int,
        big_endian: bool,
        register: Callable[[int], int],
        memory: Callable[[int, int], int],
    ) -> None:
        self._word_size = word_size
        self._big_endian = big_endian
        self._register = register
        self._memory = memory
        self._bits = 8 * word_size
        self._modulus = 1 << self._bits

    def evaluate(self, code: bytes, stack: list[int]) -> int:
        """Returns the value of `code` when run on `stack`, or the first negative number that it was given."""
        reader = Reader("expression", code, 0, self._word_size, self._big_endian)
        try:
            for _ in range(MAX_EXPRESSION_STEPS):
                if reader.at == len(code):
                    return stack.pop()
                failure = self._execute(reader, reader.byte(), stack)
                if failure < 0:
                    return failure
        except IndexError:
            raise reader.error("the stack is empty") from None
        except ZeroDivisionError:
            raise reader.error("division by zero") from None
        raise LimitExceeded(f"an expression runs for more than the limit of {MAX_EXPRESSION_STEPS:,} steps")

    def _execute(self, reader: Reader, opcode: int, stack: list[int]) -> int:
        if _BREG0 <= opcode < _BREG0 + 32 or opcode == _BREGX:
            value = self._register(reader.uleb() if opcode == _BREGX else opcode - _BREG0)
            stack.append((value + reader.sleb()) % self._modulus)
            return value
        if opcode in (_DEREF, 0x94):  # deref_size
            size = self._word_size if opcode == _DEREF else reader.byte()
            if not 0 < size <= self._word_size:
                raise reader.error(f"cannot load {size} bytes")
            stack.append(self._memory(stack.pop(), size))
            return stack[-1]
        if opcode in (0x28, 0x2F):  # bra, skip
            distance = reader.number(0x0A)
            if opcode == 0x2F or stack.pop():
                if not 0 <= reader.at + distance <= reader.end:
                    raise reader.error("a branch leaves the expression")
                reader.at += distance
        elif opcode == 0x13:  # drop
            stack.pop()
        elif opcode == 0x16:  # swap
            stack.append(stack.pop(-2))
        elif opcode == 0x17:  # rot
            stack += [stack.pop(-3), stack.pop(-2)]
        elif opcode != 0x96:  # nop
            stack.append(self._result(reader, opcode, stack) % self._modulus)
        return 0

    def _result(self, reader: Reader, opcode: int, stack: list[int]) -> int:
        if _LIT0 <= opcode < _LIT0 + 32:
            return opcode - _LIT0
        if 0x08 <= opcode <= 0x0F:  # const1u, const1s ... const8s
            size = 1 << (opcode - 0x08 >> 1)
            value = reader.unsigned(size)
            return signed(value, 8 * size) if opcode & 1 else value
        if opcode in (0x10, 0x11):  # constu, consts
            return reader.sleb() if opcode & 1 else reader.uleb()
        if opcode in (0x12, 0x14, 0x15):  # dup, over, pick
            return stack[-1 - (0 if opcode == 0x12 else 1 if opcode == 0x14 else reader.byte())]
        if opcode == _PLUS_UCONST:
            return stack.pop() + reader.uleb()
        if opcode in _UNARY:
            return _UNARY[opcode](signed(stack.pop(), self._bits))
        if opcode in _UNSIGNED:
            return _UNSIGNED[opcode](stack.pop(-2), stack.pop())
        if opcode in _SIGNED:
            return _SIGNED[opcode](signed(stack.pop(-2), self._bits), signed(stack.pop(), self._bits))
        raise reader.error(f"operation {opcode:#x} has no place in call frame information")
