"""A path through a function, and a stretch of it that has wrong rows."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.verdicts.machine import Machine
from unwind_audit.unwind.verify.claims import Claim

NONE: Final = -1  # As an instruction's address.


class Stretch:
    """Instructions that follow one another, and whose rows are wrong about the same thing."""

    def __init__(self, fault: int, after: int, machine: Machine) -> None:
        self.fault = fault
        self.after = after  # The instruction before the first.
        self.machine = machine  # At the first.
        self.vaddrs: list[int] = []
        self.call = NONE
        self.backward_branches: list[int] = []


class Path:
    def __init__(self, vaddr: int, claim: Claim, machine: Machine, guess: int) -> None:
        self.vaddr = vaddr  # Where it goes on.
        self.claim = claim  # The row there; after a call, that of the call.
        self.machine = machine
        self.guess = guess  # Where it began, if its state was only taken from the row there.
        self.after = NONE  # Its last instruction.
        self.call = NONE  # Its last call.
        self.moves = 0  # Of the stack pointer, since then.
        self.written = 0  # A bit for each register that it has given a value.
        self.probe = NONE  # Its last instruction that lowered the stack pointer by a great deal.
        self.stretch: Stretch | None = None

    def branching_to(self, target: int, claim: Claim) -> "Path":
        other = Path(target, claim, self.machine.copy(), self.guess)
        other.after, other.call, other.moves, other.stretch = self.after, self.call, self.moves, self.stretch
        other.written = self.written
        return other
