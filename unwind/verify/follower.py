"""Follows every path through a function, and notes where its rows say something else than its code does."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.tables.cfi import FrameTable
from unwind_audit.unwind.tables.cfi_program import Fde
from unwind_audit.unwind.tables.processor import BRANCH, CALL, INVALID, JUMP, NEXT
from unwind_audit.unwind.verdicts.isa import NO_REGISTER, Isa
from unwind_audit.unwind.verdicts.machine import Machine
from unwind_audit.unwind.verify.claims import Claim, Claims
from unwind_audit.unwind.verify.comparison import NOTHING, Comparison
from unwind_audit.unwind.verify.flow import GOES_ON, SEEN_RIGHT, SEEN_WRONG, Flow

NONE: Final = -1  # As an instruction's address.
_PROBING_LOOP: Final = 48  # Bytes.


class Stretch:
    """Instructions that follow one another, and whose rows are wrong about the same thing."""

    def __init__(self, fault: int, after: int, machine: Machine) -> None:
        self.fault = fault
        self.after = after  # The instruction before the first.
        self.machine = machine  # At the first.
        self.vaddrs: list[int] = []
        self.call = NONE
        self.backward_branches: list[int] = []


class _Path:
    def __init__(self, vaddr: int, after: int, machine: Machine, stretch: Stretch | None) -> None:
        self.vaddr = vaddr
        self.after = after
        self.machine = machine
        self.stretch = stretch


class Follower:
    """It starts in the state that the FDE's first row describes, so that a cold fragment needs no parent.

    An instruction is followed at most twice: in a state that agrees with its row, and in one that does not.
    Code that no branch leads to, such as the cases of a switch and landing pads, starts from its own row.
    """

    def __init__(self, isa: Isa, table: FrameTable, fde: Fde) -> None:
        self.claims = Claims(isa, table, fde)
        self.flow = Flow(0, 0)
        self.stretches: list[Stretch] = []
        self.undecoded = False
        self._isa = isa
        self._comparison = Comparison(isa)
        self._paths: list[_Path] = []
        self._start = self._end = 0

    def follow(self, fde: Fde) -> None:
        isa = self._isa
        isa.image.load(fde.start, fde.end)
        self.claims.read(fde)
        self._comparison.restart()
        self._start, self._end = fde.start, fde.end
        self.flow = Flow(fde.start, fde.end)
        self.stretches = []
        self._comparison.saw_all_saves = self.claims.at(fde.start).value == isa.entry(False).registers[isa.sp]
        self.undecoded = not self._explore(fde.start)
        self._comparison.saw_all_saves = False
        vaddr = fde.start
        while vaddr < fde.end:
            size = self.flow.size_at(vaddr)
            if size:
                vaddr += size
                continue
            after = isa.skip_padding(vaddr, fde.end)
            if after > vaddr:
                vaddr = after
                continue
            known = len(self.stretches)
            if not self._explore(vaddr):  # So it is data.
                del self.stretches[known:]
            vaddr += self.flow.size_at(vaddr) or isa.alignment

    def _explore(self, vaddr: int) -> bool:
        """Says whether all that it met were instructions."""
        decoded = self._run(_Path(vaddr, NONE, self._comparison.machine_for(self.claims.at(vaddr)), None))
        while self._paths:
            decoded = self._run(self._paths.pop()) and decoded
        return decoded

    def _run(self, path: _Path) -> bool:
        isa, comparison = self._isa, self._comparison
        code, base, marks = isa.image.code, isa.image.base, self.flow.marks
        vaddr, machine = path.vaddr, path.machine
        claim = self.claims.at(vaddr)
        returned = NONE  # Where the last call returns to.
        moved = NONE  # The last instruction that moved the stack pointer.
        while vaddr < self._end:
            if vaddr >= claim.end:
                before, claim = claim, self.claims.at(vaddr)
                if returned != NONE and self._never_returned(returned, vaddr, before, claim, machine):
                    marks[path.after - self._start] &= ~GOES_ON
                    break
                comparison.enter_row(claim, before, machine)
            fault = comparison.fault(claim, machine)
            seen = SEEN_RIGHT if fault == NOTHING else SEEN_WRONG
            mark = marks[vaddr - self._start]
            if mark & seen:
                break
            if fault == NOTHING:
                path.stretch = None
            else:
                self._note(path, fault, vaddr)
            sp = machine.registers[machine.sp]
            machine.flow = NEXT
            size = isa.step(machine, code, vaddr - base, vaddr)
            if machine.registers[machine.sp] != sp:
                moved = vaddr
            path.after = vaddr
            flow = machine.flow
            goes_on = flow <= BRANCH
            marks[vaddr - self._start] = mark | seen | size | (GOES_ON if goes_on else 0)
            if flow == CALL:
                self._call(path, claim, size)
                returned = vaddr + size
            elif flow in (BRANCH, JUMP):
                self._branch(path, size, moved)
            if not goes_on:
                return flow != INVALID
            vaddr += size
        return True

    def _note(self, path: _Path, fault: int, vaddr: int) -> None:
        stretch = path.stretch
        if stretch is None or stretch.fault != fault:
            stretch = path.stretch = Stretch(fault, path.after, path.machine.copy())
            self.stretches.append(stretch)
        stretch.vaddrs.append(vaddr)

    def _never_returned(
        self, returned: int, vaddr: int, before: Claim, claim: Claim, machine: Machine
    ) -> bool:
        """Whether the row at `vaddr` is that of other code, which merely lies after a call.

        One instruction may come between, as ppc64's reload of r2 does. A callee that pops its own arguments
        looks the same, and the code after it starts from its own row too.
        """
        comparison = self._comparison
        if comparison.fault(claim, machine) == NOTHING or comparison.fault(before, machine) != NOTHING:
            return False
        if returned < vaddr:
            returned += self.flow.size_at(returned)
        return returned == vaddr or self._isa.skip_padding(returned, vaddr) == vaddr

    def _call(self, path: _Path, claim: Claim, size: int) -> None:
        isa, machine, vaddr = self._isa, path.machine, path.after
        target = isa.image.target(vaddr, size, machine.target)
        if isa.is_no_call(machine, target):
            self._comparison.saw_all_saves = False
            return
        if isa.link != NO_REGISTER:
            machine.clobber(isa.link)
            if path.stretch is None and (fault := self._comparison.fault(claim, machine)) != NOTHING:
                self._note(path, fault, vaddr)
        if path.stretch is not None and path.stretch.call == NONE:
            path.stretch.call = vaddr

    def _branch(self, path: _Path, size: int, moved: int) -> None:
        machine, vaddr = path.machine, path.after
        target = self._isa.image.target(vaddr, size, machine.target)
        if not self._start <= target < self._end:
            return
        self.flow.add_branch(vaddr, target)
        if target <= vaddr and path.stretch is not None:
            path.stretch.backward_branches.append(vaddr)
        self._paths.append(
            _Path(target, vaddr, machine.copy() if machine.flow == BRANCH else machine, path.stretch)
        )
        if (
            machine.flow == BRANCH
            and vaddr - _PROBING_LOOP <= target <= moved
            and self.claims.at(vaddr).base != machine.sp
        ):
            machine.clobber(machine.sp)
