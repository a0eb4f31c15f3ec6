"""Recognises shapes of code that neither GCC nor LLVM emits, and that so give assembly away."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.verdicts.function import Function
from unwind_audit.unwind.verdicts.isa import NO_REGISTER, Isa
from unwind_audit.unwind.verdicts.machine import (
    BORROWED_FRAME,
    CALLERS_FP,
    ENTRY_SP,
    RETURN_ADDRESS,
    Machine,
)
from unwind_audit.unwind.verdicts.tracker import Track

SAVES_OUT_OF_ORDER: Final = "it saves registers in an order that no compiler uses"
BREAKS_ITS_RECORD: Final = "it sets up a frame record, and then overwrites the frame pointer"
_NEVER_RESTORES: Final = "it does not restore the frame register for its caller"
_BORROWS_A_FRAME: Final = "it works in its caller's frame"
_PARKS_RETURN_ADDRESS: Final = "it keeps its return address in a register or outside its frame while it calls"
_SAVES_FOR_NOTHING: Final = "it saves the frame register, and never changes it"
_HAS_SPARE_REGISTERS: Final = "it takes the frame register while scratch registers are free"

_SMALL_FRAME: Final = 256  # With a larger one, LLVM saves a register in case it needs one for an offset.


def odd_shape(isa: Isa, function: Function, track: Track) -> str:
    """Returns what gives a tracked function at fault away, or nothing if a compiler may have made it."""
    at = function.start - isa.image.base
    if isa.saves_out_of_order(isa.image.code, at, at + function.size):
        return SAVES_OUT_OF_ORDER
    call = track.worst_call
    if call is not None and isa.link != NO_REGISTER and _parks_return_address(isa, call):
        return _PARKS_RETURN_ADDRESS
    if isa.sp == isa.fp:
        return ""
    if track.loses_fp:
        return _NEVER_RESTORES
    if track.written & BORROWED_FRAME:
        return _BORROWS_A_FRAME
    if _goes_on_elsewhere(track):
        return ""
    if call is None:
        if track.linked:
            return BREAKS_ITS_RECORD
        return _HAS_SPARE_REGISTERS if isa.spare and not track.written & isa.spare else ""
    # With a table it may have landing pads, which are not followed; x86's compilers need the register early.
    is_whole = not function.in_table or isa.link != NO_REGISTER
    unchanged = is_whole and not track.written & 1 << isa.fp and call.registers[isa.fp] == CALLERS_FP
    small = 0 <= ENTRY_SP - call.registers[isa.sp] < _SMALL_FRAME
    return _SAVES_FOR_NOTHING if unchanged and small and isa.saves_record(call) else ""


def _parks_return_address(isa: Isa, call: Machine) -> bool:
    if RETURN_ADDRESS in call.slots.values():
        return not call.has_frame()
    return call.registers.count(RETURN_ADDRESS) > (1 if call.registers[isa.link] == RETURN_ADDRESS else 0)


def _goes_on_elsewhere(track: Track) -> bool:
    """Says whether it goes on elsewhere, as in a cold fragment, so that what it omits proves nothing."""
    return any(machine.has_frame() for _, machine in track.exits)
