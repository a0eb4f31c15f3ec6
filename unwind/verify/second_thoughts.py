"""Corrects our idea of a path where that, and not the row, explains a disagreement."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.tables.processor import BRANCH, NEXT
from unwind_audit.unwind.verdicts.isa import Isa
from unwind_audit.unwind.verify.claims import Claim, Claims
from unwind_audit.unwind.verify.comparison import NOTHING, Comparison
from unwind_audit.unwind.verify.flow import Flow
from unwind_audit.unwind.verify.paths import NONE, Path

# In instructions.
_AFTER_LAST_CALL: Final = 1  # ppc64 reloads r2, even if the callee never returns.
_LONGEST_PROLOGUE: Final = 32

_MOST_POPPED: Final = 256  # Bytes.


class SecondThoughts:
    def __init__(self, isa: Isa, claims: Claims, comparison: Comparison, flow: Flow) -> None:
        self._isa = isa
        self._claims = claims
        self._comparison = comparison
        self._flow = flow

    def is_dead_end(self, path: Path, is_taken: bool) -> bool:
        """Whether it has run into other code, from dead code or after a call that never returns.

        `is_taken` if another path, in another state, has followed the next instruction.
        """
        if path.after == NONE:
            return False
        if path.stretch is not None:
            is_dead = is_taken and self._has_just_called(path)
        else:  # Only the row has changed.
            is_dead = self._comparison.fault(self._claims.at(path.after), path.machine) == NOTHING and (
                self._has_just_called(path) or self._may_be_dead(path)
            )
        if is_dead:
            self._flow.end_at(path.after)
        return is_dead

    def _has_just_called(self, path: Path) -> bool:
        return path.call != NONE and self._flow.runs_straight(path.call, path.after, 1 + _AFTER_LAST_CALL)

    def _may_be_dead(self, path: Path) -> bool:
        if self._flow.runs_straight(path.after, path.after, 0):
            return True  # A nop. A linker makes one of the call of a weak function that is absent.
        if path.assumed_at == NONE or path.call != NONE or path.sp_moves:
            return False
        # The table of a switch on ppc64, or a barrier against speculation; else a jump over padding.
        falls_out = path.vaddr == self._claims.at(path.assumed_at).end
        return falls_out or self._flow.runs_straight(path.assumed_at, path.after, 1)

    def correct(self, path: Path, claim: Claim) -> bool:
        """Changes the path's state, and perhaps its place, if there is a better explanation."""
        if claim.base == path.machine.sp and not claim.loads and not path.sp_corrected:
            excess = claim.value - path.machine.registers[claim.base]
            if self._callee_popped(path, excess) or self._dropped_return_address(path, excess):
                self._comparison.believe(claim, path.machine)
                path.sp_corrected = True
                return True
        return self._began_with_prologue(path)

    def _callee_popped(self, path: Path, excess: int) -> bool:
        """On i686 a callee may pop arguments, such as the address of its result. LLVM's rows say so late."""
        return self._isa.word == 4 and path.call != NONE and path.sp_moves <= 1 and 0 < excess <= _MOST_POPPED

    def _dropped_return_address(self, path: Path, excess: int) -> bool:
        """A routine that is called from within its own FDE may begin so, as some of LuaJIT's do."""
        return path.after == path.assumed_at != NONE and path.sp_moves == 1 and excess == -self._isa.word

    def _began_with_prologue(self, path: Path) -> bool:
        """A hand-written table may have one row for a whole function, which holds after its prologue."""
        isa, start = self._isa, path.assumed_at
        if start == NONE or not self._flow.runs_straight(start, path.after, _LONGEST_PROLOGUE):
            return False
        claim, machine, vaddr = self._claims.at(start), self._comparison.at_entry(), start
        is_inner_row = claim.start > self._flow.start and claim.following is not None  # As compilers write.
        if is_inner_row or claim.is_frameless(isa.sp):
            return False
        for _ in range(_LONGEST_PROLOGUE):
            machine.flow = NEXT
            vaddr += isa.step(machine, isa.image.code, vaddr - isa.image.base, vaddr)
            if machine.flow not in (NEXT, BRANCH) or vaddr >= claim.end:
                return False
            if claim.cfa_source(machine) == claim.value:
                self._flow.forget(start, path.after)
                path.vaddr, path.claim, path.machine = start, claim, self._comparison.at_entry()
                path.assumed_at = path.after = NONE
                return True
        return False
