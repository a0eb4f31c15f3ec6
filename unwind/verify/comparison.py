"""Compares a row's claims with what the code has done, and takes the row's word where we cannot know."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.verdicts.isa import NO_REGISTER, Isa
from unwind_audit.unwind.verdicts.machine import (
    CALLERS_FP,
    ENTRY_SP,
    LOWEST_STACK,
    OTHER,
    RETURN_ADDRESS,
    Machine,
)
from unwind_audit.unwind.verify.claims import UNCHECKED, Claim

# What a row is wrong about. Of several, the first counts: the others are found from it.
NOTHING: Final = 0
CFA: Final = 1
RETURN: Final = 2
FRAME: Final = 3


def is_known(value: int) -> bool:
    """Whether it is a stack address at a known distance from the CFA."""
    return LOWEST_STACK < value < ENTRY_SP + LOWEST_STACK


def slot_of(machine: Machine, value: int) -> int:
    """A slot at a known distance from the CFA that holds the value; UNCHECKED if there is none."""
    for address, held in machine.slots.items():
        if held == value and is_known(address):
            return address
    return UNCHECKED


class Comparison:
    """For one function at a time."""

    def __init__(self, isa: Isa) -> None:
        self.saw_all_saves = True  # False once a register may have been saved out of our sight.
        self._isa = isa
        # A slot that was seen to hold its value is believed from then on. We do not know every pointer, so
        # a store that seems to overwrite it more probably went elsewhere.
        self._return_slot = self._frame_slot = UNCHECKED

    def restart(self) -> None:
        self.saw_all_saves = True
        self._return_slot = self._frame_slot = UNCHECKED

    def machine_for(self, claim: Claim) -> Machine:
        """The state that the row describes. Of what it leaves open, the most favourable."""
        isa = self._isa
        machine = Machine([OTHER] * len(isa.names), {}, isa.sp, isa.fp)
        machine.registers[isa.frame_register] = CALLERS_FP
        if isa.link != NO_REGISTER:
            machine.registers[isa.link] = RETURN_ADDRESS
        if claim.base != isa.sp or claim.loads:
            machine.clobber(isa.sp)
        _put(machine, claim.return_place, RETURN_ADDRESS)
        _put(machine, claim.frame_place, CALLERS_FP)
        if claim.base != UNCHECKED:
            _put_cfa(machine, claim)
        return machine

    def fault(self, claim: Claim, machine: Machine) -> int:
        if claim.base == UNCHECKED:
            return NOTHING
        if _cfa_source(machine, claim) != claim.value:
            return CFA
        place = claim.return_place
        if place != self._return_slot and place != UNCHECKED:
            if not self._holds(machine, place, RETURN_ADDRESS):
                return RETURN
            if place > LOWEST_STACK:
                self._return_slot = place
        place = claim.frame_place
        if place != self._frame_slot and place != UNCHECKED:
            if not self._holds(machine, place, CALLERS_FP):
                # Code that keeps no copy has a convention of its own, as OCaml's has. No row could help.
                return FRAME if place > LOWEST_STACK or slot_of(machine, CALLERS_FP) != UNCHECKED else NOTHING
            if place > LOWEST_STACK:
                self._frame_slot = place
        return NOTHING

    def enter_row(self, claim: Claim, before: Claim, machine: Machine) -> None:
        """Where a row announces a change, it is believed about values that we lost track of."""
        if claim.base == UNCHECKED:
            return
        if not claim.has_cfa_of(before):
            source = _cfa_source(machine, claim)
            lost = not is_known(source) and (source != CALLERS_FP or not self.saw_all_saves)
            # While the CFA was elsewhere, a loop or a callee may have moved the stack pointer unseen.
            back_on_sp = claim.base == machine.sp and before.base != machine.sp
            if lost or back_on_sp or before.base == UNCHECKED:
                _put_cfa(machine, claim)
        if claim.return_place != before.return_place:
            _restore(machine, claim.return_place, RETURN_ADDRESS)
        if claim.frame_place != before.frame_place:
            _restore(machine, claim.frame_place, CALLERS_FP)

    def _holds(self, machine: Machine, place: int, value: int) -> bool:
        if place < LOWEST_STACK:
            return machine.registers[place] == value
        if machine.at(place) == value:
            return True
        may_be_unseen = machine.moves > 1 or not self.saw_all_saves
        return may_be_unseen and slot_of(machine, value) == UNCHECKED


def _cfa_source(machine: Machine, claim: Claim) -> int:
    if claim.loads:
        return machine.at(machine.address(claim.base, claim.offset))
    return machine.registers[claim.base]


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
