"""Defines what a decoder may say of an instruction, whichever kind of machine listens.

Judging listens with `verdicts.machine.Machine`, which is fast and knows few values. The reference walk
listens with `walks.symbolic_machine.SymbolicMachine`, which follows every register. Arguments are plain
numbers, so that decoding allocates nothing. Loads and stores are of whole words.
"""

# Hot: compiled by mypyc.

from typing import Final

# Where control goes after an instruction.
NEXT: Final = 0
CALL: Final = 1
BRANCH: Final = 2  # To `target`, or on.
JUMP: Final = 3
TABLE: Final = 4  # To each of `cases`.
INDIRECT: Final = 5
RETURN: Final = 6
TRAP: Final = 7
INVALID: Final = 8


class Processor:
    """Receives the effects of instructions. Only a hot module may subclass it."""

    def __init__(self) -> None:
        self.flow = NEXT  # A decoder leaves it alone where control goes straight on.
        self.target = 0
        self.via = 0  # The register that an INDIRECT jump or a RETURN takes its address from.

    def add(self, target: int, source: int, amount: int) -> None:
        raise NotImplementedError

    def add_register(self, target: int, first: int, second: int, sign: int) -> None:
        raise NotImplementedError

    def add_unknown(self, target: int, source: int) -> None:
        raise NotImplementedError

    def set_constant(self, target: int, constant: int) -> None:
        raise NotImplementedError

    def load(self, target: int, base: int, offset: int) -> None:
        raise NotImplementedError

    def store(self, source: int, base: int, offset: int) -> None:
        raise NotImplementedError

    def clobber(self, target: int) -> None:
        """Gives the register a value that the decoder does not follow."""
        raise NotImplementedError

    def clobber_slot(self, base: int, offset: int) -> None:
        raise NotImplementedError

    def mark_data(self, vaddr: int, size: int) -> None:
        """Notes that the instruction reads data which lies among the code."""

    def go(self, flow: int, target: int) -> None:
        self.flow = flow
        self.target = target

    def go_via(self, flow: int, register: int) -> None:
        self.flow = flow
        self.via = register
