"""Holds what the verifier knows of one function: its control flow, its paths, and the stretches with wrong
rows.
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.verdicts.isa import Isa
from unwind_audit.unwind.verdicts.machine import Machine
from unwind_audit.unwind.verify.claims import Claim

NONE: Final = -1  # As an instruction's address.


class Stretch:
    """Holds instructions that follow one another, and whose rows are wrong about the same thing."""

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


# An instruction's mark: its size, and these bits.
SIZE: Final = 0x0F
GOES_ON: Final = 0x10
SEEN_RIGHT: Final = 0x20  # By a path whose state agreed with its row.
SEEN_WRONG: Final = 0x40

_MAX_SEARCHED: Final = 500_000  # Instructions, in all the searches for loops in one function.
_MAX_PADDING: Final = 128


class Flow:
    """Records the instructions that were followed in one function, and how control passes between them."""

    def __init__(self, isa: Isa) -> None:
        self.start = self.end = 0
        self.marks: list[int] = []  # By offset from `start`.
        self.loose_ends: list[int] = []  # Where the paths have stopped.
        self._isa = isa
        self._targets: dict[int, int] = {}  # By the address of the branch.
        self._searched = 0

    def restart(self, start: int, end: int) -> None:
        self.start, self.end = start, end
        self.marks = [0] * (end - start)
        self.loose_ends = []
        self._targets = {}
        self._searched = 0

    def add_branch(self, source: int, target: int) -> None:
        self._targets[source] = target

    def end_at(self, vaddr: int) -> None:
        """Notes that control does not get past this instruction after all."""
        self.marks[vaddr - self.start] &= ~GOES_ON

    def forget(self, first: int, last: int) -> None:
        for vaddr in range(first, last + 1):
            self.marks[vaddr - self.start] = 0

    def size_at(self, vaddr: int) -> int:
        return self.marks[vaddr - self.start] & SIZE

    def instruction_count(self) -> int:
        return len(self.marks) - self.marks.count(0)

    def next_unseen(self) -> int:
        """Returns an instruction that has not been followed, though the one before has; `end` if there is
        none.
        """
        while self.loose_ends:
            vaddr = self.loose_ends.pop()
            if vaddr < self.end and not self.size_at(vaddr):
                after = self._isa.skip_padding(vaddr, self.end)
                while vaddr < after and not self.size_at(vaddr):  # An x86 opcode can be zero too.
                    vaddr += 1
                if vaddr < self.end and not self.size_at(vaddr):
                    return vaddr
        return self.end

    def runs_straight(self, first: int, last: int, most: int) -> bool:
        """Says whether at most so many instructions, and then padding, lie from `first` through `last`."""
        if not first <= last <= first + SIZE * most + _MAX_PADDING:
            return False
        end = min(last + self.size_at(last), self.end)
        for _ in range(most):
            first += self.size_at(first)
            if first >= end:
                return True
        return self._isa.skip_padding(first, end) == end

    def is_in_loop(self, vaddr: int, longest: int) -> bool:
        """Says whether control can come back to this instruction within so many."""
        seen: set[int] = set()
        front = [vaddr]
        for _ in range(longest):
            reached = [after for at in front for after in self._successors(at) if after not in seen]
            self._searched += len(reached)
            if vaddr in reached or not reached or self._searched > _MAX_SEARCHED:
                return vaddr in reached
            front = list(set(reached))
            seen.update(front)
        return False

    def _successors(self, vaddr: int) -> list[int]:
        found = [self._targets[vaddr]] if vaddr in self._targets else []
        if self.marks[vaddr - self.start] & GOES_ON and vaddr + self.size_at(vaddr) < self.end:
            found.append(vaddr + self.size_at(vaddr))
        return found
