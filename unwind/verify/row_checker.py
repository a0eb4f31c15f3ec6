"""Compares a row's claims with what the code has done, and takes the row's word where we cannot know."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.verdicts.isa import Isa
from unwind_audit.unwind.verdicts.machine import (
    CALLERS_FP,
    ENTRY_SP,
    LOWEST_STACK,
    OTHER,
    RETURN_ADDRESS,
    Machine,
)
from unwind_audit.unwind.verify.claims import UNCHECKED, Claim
from unwind_audit.unwind.verify.paths import NONE, Path

# What a row is wrong about. Of several, the first counts: the others are found from it.
NOTHING: Final = 0
CFA: Final = 1
RETURN: Final = 2
SIGNATURE: Final = 3
FRAME: Final = 4

PROBING_STEP: Final = 1024  # Bytes of stack, at the least.


def is_known(value: int) -> bool:
    """Says whether it is a stack address at a known distance from the CFA."""
    return LOWEST_STACK < value < ENTRY_SP + LOWEST_STACK


def knows_cfa(machine: Machine) -> bool:
    return any(map(is_known, machine.registers)) or any(map(is_known, machine.slots.values()))


def slot_of(machine: Machine, value: int) -> int:
    """Returns a slot at a known distance from the CFA that holds the value; UNCHECKED if there is none."""
    for address, held in machine.slots.items():
        if held == value and is_known(address):
            return address
    return UNCHECKED


class RowChecker:
    """Checks the rows of one function at a time."""

    def __init__(self, isa: Isa) -> None:
        self._from_entry = True  # The paths began at an entry, and not in a state taken from some row.
        self.saw_all_saves = True  # False once a register may have been saved out of our sight.
        self._isa = isa
        self._at_entry = isa.entry(False)
        self._at_entry.set(isa.frame_register, CALLERS_FP)
        # A slot that was seen to hold its value is believed from then on. We do not know every pointer, so
        # a store that seems to overwrite it more probably went elsewhere.
        self._return_slot = self._frame_slot = UNCHECKED
        self._switches_context = False  # The rows describe another context, whose saves we never see.
        self._believed_shift = 0  # How far `believe` last moved the stack pointer.

    def restart(self, from_entry: bool) -> None:
        self._from_entry = self.saw_all_saves = from_entry
        self._return_slot = self._frame_slot = UNCHECKED
        self._switches_context = False
        self._believed_shift = 0

    def leave_entry_paths(self) -> None:
        """Notes that later paths start from a row, and so have not seen the prologue."""
        self._from_entry = self.saw_all_saves = False

    def at_entry(self) -> Machine:
        return self._at_entry.copy()

    def machine_for(self, claim: Claim) -> Machine:
        """Returns the state that the row describes, with the best values for what it leaves open."""
        isa, machine = self._isa, self.at_entry()
        if claim.base != isa.sp or claim.loads:
            machine.clobber(isa.sp)
        machine.return_signed = claim.return_signed
        _put(machine, claim.return_place, RETURN_ADDRESS)
        _put(machine, claim.frame_place, CALLERS_FP)
        if claim.base != UNCHECKED:
            _put_cfa(machine, claim)
        return machine

    def fault(self, claim: Claim, machine: Machine) -> int:
        if claim.base == UNCHECKED:
            return NOTHING
        source = claim.cfa_source(machine)
        if source != claim.value:
            if source - claim.value != self._believed_shift and (self._from_entry or is_known(source)):
                return CFA
            _put_cfa(machine, claim)
        place = claim.return_place
        if place != self._return_slot and place != UNCHECKED:
            if not self._holds(machine, place, RETURN_ADDRESS):
                return RETURN
            if place > LOWEST_STACK:
                self._return_slot = place
        if claim.return_signed != machine.return_signed:
            return SIGNATURE
        place = claim.frame_place
        if place != self._frame_slot and place != UNCHECKED:
            if not self._holds(machine, place, CALLERS_FP):
                # OCaml's code, and code that keeps no copy, has a convention of its own: no caller needs it.
                is_needed = slot_of(machine, CALLERS_FP) != UNCHECKED and not self._isa.cfi_omits_fp
                return FRAME if place > LOWEST_STACK or is_needed else NOTHING
            if place > LOWEST_STACK:
                self._frame_slot = place
        return NOTHING

    def enter_row(self, claim: Claim, before: Claim, path: Path) -> None:
        """Believes a row that announces a change, about the values that we lost track of."""
        machine = path.machine
        if claim.base == UNCHECKED:
            return
        if before.base == UNCHECKED:
            _put_cfa(machine, claim)
        elif not claim.has_cfa_of(before):
            self._enter_cfa(claim, before, path)
        if claim.return_place != before.return_place:
            _restore(machine, claim.return_place, RETURN_ADDRESS)
        if claim.frame_place != before.frame_place:
            _restore(machine, claim.frame_place, CALLERS_FP)

    def believe(self, claim: Claim, machine: Machine) -> None:
        """Puts the stack pointer where the row has it. The row may be late, so another can undo that."""
        if machine.registers[machine.sp] != claim.value:
            self._believed_shift = claim.value - machine.registers[machine.sp]
            machine.set(machine.sp, claim.value)

    def _enter_cfa(self, claim: Claim, before: Claim, path: Path) -> None:
        machine = path.machine
        source = claim.cfa_source(machine)
        if is_known(source):
            # While the CFA was elsewhere, a callee or a probing loop may have moved the stack pointer unseen.
            is_back = claim.base == machine.sp and before.base != machine.sp and not claim.loads
            if is_back and (path.call != NONE or source - claim.value >= PROBING_STEP):
                self.believe(claim, machine)
        elif claim.base != machine.sp and claim.return_place != before.return_place and source == OTHER:
            self._switches_context = True  # `longjmp` describes the context that it goes to.
            _put_cfa(machine, claim)
        elif path.written >> claim.base & 1 or claim.loads or not self.saw_all_saves:
            _put_cfa(machine, claim)

    def _holds(self, machine: Machine, place: int, value: int) -> bool:
        if place < LOWEST_STACK:
            return machine.registers[place] == value
        if machine.at(place) == value or self._switches_context:
            return True
        may_be_unseen = machine.has_lost_sp() or not self.saw_all_saves
        return may_be_unseen and slot_of(machine, value) == UNCHECKED


def _put_cfa(machine: Machine, claim: Claim) -> None:
    if not claim.loads:
        machine.set(claim.base, claim.value)
        return
    if machine.registers[claim.base] < LOWEST_STACK:  # It points somewhere into the stack.
        machine.add_unknown(claim.base, machine.sp)
    machine.put(machine.address(claim.base, claim.offset), claim.value)


def _put(machine: Machine, place: int, value: int) -> None:
    if place > LOWEST_STACK:
        machine.put(place, value)
    elif place != UNCHECKED:
        machine.set(place, value)


def _restore(machine: Machine, place: int, value: int) -> None:
    if UNCHECKED < place < LOWEST_STACK and machine.registers[place] == OTHER:
        machine.set(place, value)
