"""Puts into words a place where a function's CFI is wrong."""

from enum import StrEnum

from unwind_audit.frozen import frozen
from unwind_audit.unwind.tables.processor import BRANCH, CALL, JUMP
from unwind_audit.unwind.tables.wording import cfa_text, row_text, rule_of, rule_text
from unwind_audit.unwind.verdicts.isa import Isa
from unwind_audit.unwind.verdicts.machine import CALLERS_FP, ENTRY_SP, RETURN_ADDRESS, Machine
from unwind_audit.unwind.verify.claims import UNCHECKED, Claims
from unwind_audit.unwind.verify.follower import Follower
from unwind_audit.unwind.verify.paths import NONE, Stretch
from unwind_audit.unwind.verify.row_checker import CFA, FRAME, RETURN, SIGNATURE, is_known, slot_of


class Subject(StrEnum):
    CFA = "cfa"
    RETURN_ADDRESS = "return-address"
    SIGNATURE = "signature"  # On AArch64: whether the return address is signed.
    FRAME_REGISTER = "frame-register"


class MismatchExtent(StrEnum):
    """Says where a mismatch holds, and so which samples it affects. The worst comes first."""

    CALL = "call"  # Every sample in the callee too.
    LOOP = "loop"
    BODY = "body"  # Over much of the function.
    BRIEF = "brief"  # For a few instructions, usually of a prologue or an epilogue.


_SUBJECTS = {
    CFA: Subject.CFA,
    RETURN: Subject.RETURN_ADDRESS,
    SIGNATURE: Subject.SIGNATURE,
    FRAME: Subject.FRAME_REGISTER,
}
_REACHES = {
    MismatchExtent.CALL: "at the call at {where:#x}",
    MismatchExtent.LOOP: "in the loop at {where:#x}",
    MismatchExtent.BODY: "over much of the function",
    MismatchExtent.BRIEF: "briefly",
}


@frozen
class Mismatch:
    vaddr: int  # The first instruction whose row is wrong.
    subject: Subject
    reach: MismatchExtent
    instructions: int  # How many have a wrong row.
    row: str  # The whole of the row at `vaddr`.
    summary: str  # What the code does, what the row says, and where that holds.


def describe(isa: Isa, follower: Follower, stretch: Stretch, reach: MismatchExtent, where: int) -> Mismatch:
    """Describes a stretch of the function that `follower` followed last.

    `where` is the call, or in the loop.
    """
    vaddr, machine, claims = stretch.vaddrs[0], stretch.machine, follower.claims
    row = follower.table.row_in(follower.fde, vaddr)
    frame = isa.names[isa.frame_register]
    if stretch.fault == CFA:
        truth = _true_cfa(isa, claims, machine, claims.at(vaddr).base)
        claim = f"is {cfa_text(row, isa.dwarf_name)}" + ("" if row.cfa_register >= 0 else " of another value")
    elif stretch.fault == RETURN:
        truth = f"the return address {_true_place(isa, claims, machine, RETURN_ADDRESS)}"
        claim = rule_text(row.rules.get(row.return_column), isa.dwarf_name)
    elif stretch.fault == SIGNATURE:
        truth = f"the return address is {'signed' if machine.return_signed else 'not signed'}"
        claim = f"is{' not' if machine.return_signed else ''} (`.cfi_negate_ra_state` switches that)"
    else:
        truth = f"the caller's {frame} {_true_place(isa, claims, machine, CALLERS_FP)}"
        claim = rule_text(rule_of(row, isa.dwarf_name, frame), isa.dwarf_name)
    when = "at the start" if stretch.after == NONE else f"after {_instruction(isa, stretch.after)}"
    holds = _REACHES[reach].format(where=where)
    summary = f"{when}, {truth}, but the row at {vaddr:#x} says that it {claim}; it is wrong {holds}"
    whole_row = row_text(row, isa.dwarf_name, frame)
    return Mismatch(vaddr, _SUBJECTS[stretch.fault], reach, len(stretch.vaddrs), whole_row, summary)


def _true_cfa(isa: Isa, claims: Claims, machine: Machine, base: int) -> str:
    for register in (base, isa.sp, isa.frame_register, *range(len(isa.names))):
        if is_known(machine.registers[register]):
            return f"the CFA is {isa.names[register]}{claims.cfa - machine.registers[register]:+}"
    return f"the CFA is at no fixed distance from {isa.names[base]}"


def _true_place(isa: Isa, claims: Claims, machine: Machine, value: int) -> str:
    if (slot := slot_of(machine, value)) != UNCHECKED:
        return f"is saved at CFA{slot - claims.cfa:+}"
    return (
        f"is in {isa.names[machine.registers.index(value)]}"
        if value in machine.registers
        else "is overwritten"
    )


def _instruction(isa: Isa, vaddr: int) -> str:
    """Describes an instruction: its address, its bytes, and what it does to the stack pointer or the pc."""
    machine, at = isa.entry(False), vaddr - isa.image.base
    encoding = isa.image.code[at : at + isa.step(machine, isa.image.code, at, vaddr)].hex(" ")
    sp, name = machine.registers[isa.sp], isa.names[isa.sp]
    if sp == ENTRY_SP:
        effect = {CALL: "is a call", BRANCH: "branches", JUMP: "jumps"}.get(machine.flow, "")
    elif is_known(sp):
        effect = f"{'lowers' if sp < ENTRY_SP else 'raises'} {name} by {abs(sp - ENTRY_SP)}"
    else:
        effect = f"moves {name}"
    return f"the instruction at {vaddr:#x} ({encoding})" + (f", which {effect}" if effect else "")
