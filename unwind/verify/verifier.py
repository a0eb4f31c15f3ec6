"""Verifies the FDEs of a file, all or one at a time, and weighs what is wrong with them."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.elf.file import EM_ARM, STUB_SECTIONS, Elf
from unwind_audit.unwind.tables.cfi import FrameTable, debug_frame, eh_frame
from unwind_audit.unwind.tables.cfi_program import Fde
from unwind_audit.unwind.verdicts.image import Image
from unwind_audit.unwind.verdicts.isa import Isa, isa_of
from unwind_audit.unwind.verdicts.toolchain import toolchains_of
from unwind_audit.unwind.verify.follower import Follower
from unwind_audit.unwind.verify.mismatch import Mismatch, MismatchExtent, describe
from unwind_audit.unwind.verify.paths import NONE, Stretch
from unwind_audit.unwind.verify.row_checker import knows_cfa

MAX_VERIFIED_SIZE: Final = 4 << 20  # Of one function.
MAX_DESCRIBED: Final = 20  # Mismatches of one function.
# A mismatch holds over much of a function if it covers half and at least 8 instructions, or a quarter and 64.
_LEAST_FOR_HALF: Final = 8
_LEAST_FOR_QUARTER: Final = 64
_LOOP_PER_INSTRUCTION: Final = 4  # So a quarter of a loop must be wrong.


class Verification:
    def __init__(self) -> None:
        self.fdes = 0  # Without those of stubs, signal frames and the entry point.
        self.followed = 0  # Of those, the ones whose instructions and rows we can all read.
        self.wrong: list[Fde] = []
        self.brief: list[Fde] = []  # Wrong too, but only for a few instructions.


class Verifier:
    def __init__(self, isa: Isa, tables: list[FrameTable]) -> None:
        self._isa = isa
        self._tables = tables

    def verify_all(self) -> Verification:
        """Verifies the FDEs of .eh_frame."""
        result = Verification()
        for table in self._tables:
            if not table.is_debug_frame and table.fdes():
                self._verify_table(table, result)
        return result

    def mismatches(self, vaddr: int) -> list[Mismatch]:
        """Returns a capped list of the mismatches in the function that holds `vaddr`, worst first."""
        follower = self._followed(vaddr)
        if follower is None:
            return []
        weighed = [(_reach(follower, stretch), stretch) for stretch in follower.stretches]
        weighed.sort(key=lambda each: (list(MismatchExtent).index(each[0][0]), each[1].vaddrs[0]))
        return [describe(self._isa, follower, stretch, *reach) for reach, stretch in weighed[:MAX_DESCRIBED]]

    def mismatch_at(self, vaddr: int) -> Mismatch | None:
        """Returns what is wrong with the row of the instruction that holds `vaddr`."""
        follower = self._followed(vaddr)
        if follower is None:
            return None
        for stretch in follower.stretches:
            if any(at <= vaddr < at + follower.flow.size_at(at) for at in stretch.vaddrs):
                return describe(self._isa, follower, stretch, *_reach(follower, stretch))
        return None

    def is_function(self, fde: Fde) -> bool:
        """Says whether the FDE is worth verifying.

        Linker stubs, signal trampolines and the entry point are not entered by a call.
        """
        image = self._isa.image
        region = image.region_at(fde.start)
        if region is None or fde.end > region.end or region.name in STUB_SECTIONS:
            return False
        return not fde.cie.signal_frame and fde.start != image.elf.entry

    def _verify_table(self, table: FrameTable, result: Verification) -> None:
        follower, end = Follower(self._isa, table), 0
        for fde in table.fdes():
            if not self.is_function(fde):
                continue
            result.fdes += 1
            if fde.start < end or fde.end - fde.start > MAX_VERIFIED_SIZE:  # No byte is followed twice.
                continue
            end = fde.end
            follower.follow(fde)
            if not follower.undecoded and not follower.claims.opaque:
                result.followed += 1
            if any(
                _reach(follower, stretch)[0] is not MismatchExtent.BRIEF for stretch in follower.stretches
            ):
                result.wrong.append(fde)
            elif follower.stretches:
                result.brief.append(fde)

    def _followed(self, vaddr: int) -> Follower | None:
        for table in self._tables:
            fde = table.fde_at(vaddr)
            if fde is not None and self.is_function(fde) and fde.end - fde.start <= MAX_VERIFIED_SIZE:
                follower = Follower(self._isa, table)
                follower.follow(fde)
                return follower
        return None


def _reach(follower: Follower, stretch: Stretch) -> tuple[MismatchExtent, int]:
    first, count, flow = stretch.vaddrs[0], len(stretch.vaddrs), follower.flow
    if stretch.call != NONE:
        return MismatchExtent.CALL, stretch.call
    if count > 1:
        for vaddr in [*stretch.backward_branches, first]:
            if flow.is_in_loop(vaddr, _LOOP_PER_INSTRUCTION * count):
                return MismatchExtent.LOOP, vaddr
    total = flow.instruction_count()
    is_much = count >= max(_LEAST_FOR_HALF, total / 2) or count >= max(_LEAST_FOR_QUARTER, total / 4)
    # Code that lets go of its frame for good is switching to another context, as `longjmp` does.
    if is_much and knows_cfa(stretch.machine):
        return MismatchExtent.BODY, first
    return MismatchExtent.BRIEF, first


def verifier_of(elf: Elf, debug: Elf | None = None) -> Verifier | None:
    """Returns the file's verifier, or None where we do not follow its code.

    32-bit Arm has other tables than CFI.
    """
    isa = isa_of(Image(elf))
    if isa is None or elf.machine == EM_ARM:
        return None
    isa.cfi_omits_fp = toolchains_of(elf, debug)[0].has_own_backend
    tables = (eh_frame(elf), debug_frame(elf) or (debug_frame(debug) if debug is not None else None))
    return Verifier(isa, [table for table in tables if table is not None])
