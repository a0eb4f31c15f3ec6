"""Follows every path through a function, and notes where its rows contradict its code."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.tables.cfi import FrameTable
from unwind_audit.unwind.tables.cfi_program import Fde
from unwind_audit.unwind.tables.processor import BRANCH, CALL, INVALID, JUMP, NEXT, RETURN
from unwind_audit.unwind.verdicts.isa import NO_REGISTER, Isa
from unwind_audit.unwind.verdicts.machine import LOWEST_STACK, RETURN_ADDRESS, Machine
from unwind_audit.unwind.verify.claims import UNCHECKED, Claim, Claims
from unwind_audit.unwind.verify.paths import GOES_ON, NONE, SEEN_RIGHT, SEEN_WRONG, Flow, Path, Stretch
from unwind_audit.unwind.verify.row_checker import NOTHING, PROBING_STEP, RowChecker, slot_of

# In instructions.
_AFTER_LAST_CALL: Final = 1  # ppc64 reloads r2, even if the callee never returns.
_LONGEST_PROLOGUE: Final = 32

_MOST_POPPED: Final = 256  # Bytes.


class PathCorrections:
    def __init__(self, isa: Isa, claims: Claims, comparison: RowChecker, flow: Flow) -> None:
        self._isa = isa
        self._claims = claims
        self._comparison = comparison
        self._flow = flow

    def is_dead_end(self, path: Path, is_taken: bool) -> bool:
        """Says whether it has run into other code, from dead code or after a call that never returns.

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
        """Says whether a callee may explain the excess.

        On i686 a callee may pop arguments, such as the address of its result. LLVM's rows say so late.
        """
        return self._isa.word == 4 and path.call != NONE and path.sp_moves <= 1 and 0 < excess <= _MOST_POPPED

    def _dropped_return_address(self, path: Path, excess: int) -> bool:
        """Says whether the path began by popping a return address.

        A routine that is called from within its own FDE may begin so, as some of LuaJIT's do.
        """
        return path.after == path.assumed_at != NONE and path.sp_moves == 1 and excess == -self._isa.word

    def _began_with_prologue(self, path: Path) -> bool:
        """Restarts the path as an entry, if that explains its row.

        A hand-written table may have one row for a whole function, which holds after its prologue.
        """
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


_PROBING_LOOP: Final = 48  # Bytes of code.


class Follower:
    """Verifies one FDE at a time.

    It starts in the state that the FDE's first row describes, so that a cold fragment needs no parent.

    An instruction is followed at most twice: in a state that agrees with its row, and in one that does not.
    Code that no branch leads to, such as the cases of a switch and landing pads, starts from its own row.
    """

    def __init__(self, isa: Isa, table: FrameTable) -> None:
        self.table = table
        self.fde = table.fdes()[0]  # The last that was followed.
        self.claims = Claims(isa, table)
        self.flow = Flow(isa)
        self.stretches: list[Stretch] = []
        self.undecoded = False
        self._isa = isa
        self._comparison = RowChecker(isa)
        self._corrections = PathCorrections(isa, self.claims, self._comparison, self.flow)
        self._branches: list[Path] = []
        self._after_calls: list[Path] = []
        self._returning_row: Claim | None = None  # Of the first return that agreed with its row.

    def follow(self, fde: Fde) -> None:
        isa = self._isa
        self.fde = fde
        self._returning_row = None
        isa.image.load(fde.start, fde.end)
        self.claims.read(fde)
        # GCC begins a cold fragment with a nop that has the row of an entry, if a landing pad comes first.
        first = isa.skip_padding(fde.start, fde.end)
        claim = self.claims.at(first)
        is_entry = claim.is_frameless(isa.sp)
        returning = self._follow_from(fde, first, self._comparison.machine_for(claim), is_entry)
        # A return with the stack as at the start shows that the start was an entry, whatever its row says.
        if returning is not None and returning.has_cfa_of(claim) and not is_entry:
            self._follow_from(fde, first, self._comparison.at_entry(), True)

    def _follow_from(self, fde: Fde, first: int, machine: Machine, is_entry: bool) -> Claim | None:
        """Returns the row of a return that is reached from `first`, and that agrees with the code."""
        flow, comparison = self.flow, self._comparison
        flow.restart(fde.start, fde.end)
        comparison.restart(is_entry)
        self.stretches = []
        path = Path(first, self.claims.at(first), machine, NONE if is_entry else first)
        self.undecoded = not self._explore(path)
        returning_row = self._returning_row
        comparison.leave_entry_paths()
        while (vaddr := flow.next_unseen()) < fde.end:
            claim, known = self.claims.at(vaddr), len(self.stretches)
            if not self._explore(Path(vaddr, claim, comparison.machine_for(claim), vaddr)):
                del self.stretches[known:]  # It was data.
        return returning_row

    def _explore(self, path: Path) -> bool:
        """Says whether all that it met were instructions. A call may never return, so branches go first."""
        decoded = self._run(path)
        while self._branches or self._after_calls:
            decoded = self._run((self._branches or self._after_calls).pop()) and decoded
        return decoded

    def _run(self, path: Path) -> bool:
        isa, comparison = self._isa, self._comparison
        code, base = isa.image.code, isa.image.base
        marks, start, end = self.flow.marks, self.flow.start, self.flow.end
        vaddr, claim, machine = path.vaddr, path.claim, path.machine
        fault, sp, has_changed = NOTHING, 0, True  # Most instructions touch nothing that the row names.
        while vaddr < end:
            if vaddr >= claim.end:
                has_changed = True
                before = claim
                while vaddr >= claim.end and claim.following is not None:
                    claim = claim.following
                comparison.enter_row(claim, before, path)
            if has_changed:
                fault, sp = comparison.fault(claim, machine), machine.registers[machine.sp]
            seen = SEEN_RIGHT if fault == NOTHING else SEEN_WRONG
            mark = marks[vaddr - start]
            if mark or fault != NOTHING:
                if mark & seen:
                    break
                path.vaddr, path.claim = vaddr, claim
                if self._corrections.is_dead_end(path, mark != 0):
                    self.flow.loose_ends.append(vaddr)
                    break
                if fault != NOTHING and path.stretch is None and self._corrections.correct(path, claim):
                    self._branches.append(path)
                    break
            if fault == NOTHING:
                path.stretch = None
            else:
                self._note(path, fault, vaddr)
            machine.flow, machine.written = NEXT, 0
            size = isa.step(machine, code, vaddr - base, vaddr)
            path.written |= machine.written
            # `written` leaves out the restoring of the frame register, which ends a CFA that is based on it.
            is_quiet = fault == NOTHING and claim.base == machine.sp and machine.flow != CALL
            has_changed = not is_quiet or machine.written & claim.watched != 0
            if has_changed and (lowered := sp - machine.registers[machine.sp]) != 0:
                path.sp_moves += 1
                if lowered >= PROBING_STEP:
                    path.probe = vaddr
            path.after = vaddr
            flow = machine.flow
            marks[vaddr - start] = mark | seen | size | (GOES_ON if flow <= BRANCH else 0)
            if flow == CALL and self._call(path, claim, size):
                break
            if flow == BRANCH:
                self._branch(path, claim, size)
            elif flow > BRANCH:
                return self._leave(path, claim, size)
            vaddr += size
        return True

    def _note(self, path: Path, fault: int, vaddr: int) -> None:
        stretch = path.stretch
        if stretch is None or stretch.fault != fault:
            stretch = path.stretch = Stretch(fault, path.after, path.machine.copy())
            self.stretches.append(stretch)
        stretch.vaddrs.append(vaddr)

    def _call(self, path: Path, claim: Claim, size: int) -> bool:
        """Handles a call. Returns false for a helper that is only a piece of this function."""
        isa, machine, vaddr = self._isa, path.machine, path.after
        if isa.is_no_call(machine, isa.image.target(vaddr, size, machine.target)):
            self._comparison.saw_all_saves = False
            return False
        if isa.link != NO_REGISTER:
            machine.clobber(isa.link)
            # Code that has put its return address on the stack does not count on a register to keep it.
            in_register = UNCHECKED < claim.return_place < LOWEST_STACK
            if in_register and slot_of(machine, RETURN_ADDRESS) != UNCHECKED:
                machine.clobber(claim.return_place)
            if path.stretch is None and (fault := self._comparison.fault(claim, machine)) != NOTHING:
                self._note(path, fault, vaddr)
        if path.stretch is not None and path.stretch.call == NONE:
            path.stretch.call = vaddr
        path.vaddr, path.claim, path.call = vaddr + size, claim, vaddr
        path.sp_moves, path.sp_corrected = 0, False
        self._after_calls.append(path)
        return True

    def _leave(self, path: Path, claim: Claim, size: int) -> bool:
        machine = path.machine
        if machine.flow == JUMP:
            self._branch(path, claim, size)
        elif machine.flow == RETURN and path.stretch is None and claim.base == machine.sp:
            self._returning_row = self._returning_row or claim
        self.flow.loose_ends.append(path.after + size)
        return machine.flow != INVALID

    def _branch(self, path: Path, claim: Claim, size: int) -> None:
        machine, vaddr = path.machine, path.after
        target = self._isa.image.target(vaddr, size, machine.target)
        if not self.flow.start <= target < self.flow.end:
            return
        if vaddr - _PROBING_LOOP <= target <= path.probe <= vaddr:  # Part of a prologue, or of alloca.
            if claim.base != machine.sp:
                machine.clobber(machine.sp)
            return
        self.flow.add_branch(vaddr, target)
        if target <= vaddr and path.stretch is not None:
            path.stretch.backward_branches.append(vaddr)
        if not claim.start <= target < claim.end:
            claim = self.claims.at(target)
        is_seen = self.flow.marks[target - self.flow.start] & SEEN_RIGHT
        if not is_seen or self._comparison.fault(claim, machine) != NOTHING:
            self._branches.append(path.branching_to(target, claim))
