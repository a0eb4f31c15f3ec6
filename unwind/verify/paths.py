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
    def __init__(self, vaddr: int, claim: Claim, machine: Machine, assumed_at: int) -> None:
        self.vaddr = vaddr  # Where it goes on.
        self.claim = claim  # The row there; after a call, that of the call.
        self.machine = machine
        self.assumed_at = assumed_at  # Where it began, if its state was only taken from the row there.
        self.after = NONE  # Its last instruction.
        self.call = NONE  # Its last call.
        self.sp_moves = 0  # How often the stack pointer has moved since that call.
        self.sp_corrected = False  # Since that call, the stack pointer was once taken from the row.
        self.written = 0  # A bit for each register that it has given a value.
        self.probe = NONE  # Its last instruction that lowered the stack pointer by a great deal.
        self.stretch: Stretch | None = None

    def branching_to(self, target: int, claim: Claim) -> "Path":
        other = Path(target, claim, self.machine.copy(), self.assumed_at)
        other.after, other.call, other.stretch, other.written = (
            self.after,
            self.call,
            self.stretch,
            self.written,
        )
        other.sp_moves, other.sp_corrected = self.sp_moves, self.sp_corrected
        return other
