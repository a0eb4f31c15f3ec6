"""Where a function without CFI or a symbol ends, if its last call never returns."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.tables.processor import BRANCH, CALL, JUMP, NEXT
from unwind_audit.unwind.verdicts.isa import KEEPS, NO_REGISTER, Isa
from unwind_audit.unwind.verdicts.machine import ENTRY_SP, LOWEST_STACK, Machine

NEAR: Final = 256  # Without a frame, a jump further than this is taken for a tail call.
_LOOKAHEAD: Final = 256  # Instructions: to the end of a prologue, or of a leaf.


def is_next_function(isa: Isa, caller: Machine, first: int, end: int, entries: set[int] | None) -> bool:
    """Whether the code after a call, at `caller.target`, makes sense as the beginning of a function.

    The caller begins at `first`, and the loaded code ends at `end`. `entries` are the known functions.
    """
    vaddr = caller.target
    start = isa.skip_padding(vaddr, end) if vaddr < end else end
    if start >= end or (entries is not None and start in entries):
        return True
    machine = isa.entry(caller.thumb)
    at = start
    for _ in range(_LOOKAHEAD):
        machine.flow = NEXT
        at += isa.step(machine, isa.image.code, at - isa.image.base, at)
        sp = machine.registers[machine.sp]
        if ENTRY_SP < sp < ENTRY_SP + LOWEST_STACK or at > end:
            return False
        if isa.call_state(machine) == KEEPS or (isa.link != NO_REGISTER and sp < ENTRY_SP):
            return True
        if machine.flow == CALL and not isa.is_no_call(machine, machine.target):
            return isa.is_entered(machine)
        if machine.flow > BRANCH:
            stays = machine.flow == JUMP and start == vaddr and first < machine.target < at + NEAR
            if stays and at <= machine.target < end:
                at = machine.target
                continue
            return not stays and sp == ENTRY_SP and caller.has_frame()
    return False
