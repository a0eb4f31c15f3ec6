"""Before a row is called wrong: might it be our idea of the path that is wrong?"""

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
_DEAD_CODE: Final = 2  # A barrier against speculation after a return; a jump over padding.
_LONGEST_PROLOGUE: Final = 32

_MOST_POPPED: Final = 256  # Bytes.


class SecondThoughts:
    def __init__(self, isa: Isa, claims: Claims, comparison: Comparison, flow: Flow) -> None:
        self._isa = isa
        self._claims = claims
        self._comparison = comparison
        self._flow = flow

    def is_dead_end(self, path: Path, is_taken: bool) -> bool:
        """Whether it has run into other code, just after a call that never returns or from dead code.

        It has if another path, in another state, has taken the next instruction, or if only the row changes.
        """
        if path.after == NONE or (path.stretch is not None and not is_taken):
            return False
        flow = self._flow
        if path.call != NONE:
            is_near = flow.runs_straight(path.call, path.after, 1 + _AFTER_LAST_CALL)
        else:
            is_near = path.guess != NONE and flow.runs_straight(path.guess, path.after, _DEAD_CODE)
        # A linker makes a nop of the call of a weak function that is absent.
        if not is_near and (is_taken or not flow.runs_straight(path.after, path.after, 0)):
            return False
        before = self._claims.at(path.after)
        if path.stretch is None and self._comparison.fault(before, path.machine) != NOTHING:
            return False
        flow.end_at(path.after)
        return True

    def mend(self, path: Path, claim: Claim) -> bool:
        """Changes the path's state, and perhaps its place, if there is a better explanation."""
        return self._callee_popped(path, claim) or self._began_with_prologue(path)

    def _callee_popped(self, path: Path, claim: Claim) -> bool:
        """On i686 a callee may pop arguments, such as the address of its result. LLVM's rows say so late."""
        machine = path.machine
        if self._isa.word != 4 or path.call == NONE or path.moves > 1 or claim.base != machine.sp:
            return False
        if claim.loads or not 0 < claim.value - machine.registers[machine.sp] <= _MOST_POPPED:
            return False
        self._comparison.believe(claim, machine)
        path.moves = 2
        return True

    def _began_with_prologue(self, path: Path) -> bool:
        """A hand-written table may have one row for a whole function, which holds after its prologue."""
        isa, start = self._isa, path.guess
        if start == NONE or not self._flow.runs_straight(start, path.after, _LONGEST_PROLOGUE):
            return False
        claim, machine, vaddr = self._claims.at(start), self._comparison.at_entry(), start
        if claim.is_frameless(isa.sp):
            return False
        for _ in range(_LONGEST_PROLOGUE):
            machine.flow = NEXT
            vaddr += isa.step(machine, isa.image.code, vaddr - isa.image.base, vaddr)
            if machine.flow not in (NEXT, BRANCH) or vaddr >= claim.end:
                return False
            if claim.cfa_source(machine) == claim.value:
                self._flow.forget(start, path.after)
                path.vaddr, path.claim, path.machine = start, claim, self._comparison.at_entry()
                path.guess = path.after = NONE
                return True
        return False
