"""Gives one function its verdict: from CFI at its calls where that is enough, otherwise by tracking."""

# Hot: compiled by mypyc.

from bisect import bisect_left
from typing import Final

from unwind_audit.unwind.tables.cfi import FrameTable
from unwind_audit.unwind.tables.cfi_program import OFFSET, UNDEFINED, Fde, RowCursor, rule_kind
from unwind_audit.unwind.tables.processor import BRANCH, CALL, NEXT
from unwind_audit.unwind.verdicts.function import Function, Origin, Quirk, Verdict
from unwind_audit.unwind.verdicts.isa import BREAKS, KEEPS, NO_CALL, NO_REGISTER, SHORT_FUNCTION, UNSURE, Isa
from unwind_audit.unwind.verdicts.machine import Machine
from unwind_audit.unwind.verdicts.shapes import BREAKS_ITS_RECORD, SAVES_OUT_OF_ORDER, odd_shape
from unwind_audit.unwind.verdicts.tracker import ALL_CALLS, ALL_CODE, FIRST_CALLS, Track

VERDICTS: Final = [
    Verdict.LEAF,
    Verdict.KEEPS,
    Verdict.SKIPS,
    Verdict.BREAKS,
    Verdict.UNKNOWN,
]  # By call state.
_TLS_CALL_SIZE: Final = 2
_NOP_SIZE: Final = 4
ORPHAN: Final = "it seems to be a fragment of another function, which was not found"
_UNREACHED: Final = "no path that could be followed leads to its calls"
_UNDECODED: Final = "its bytes are not all instructions"
_MILLICODE_FRAME: Final = "a routine of the compiler's makes its frame, and it has no CFI"


class FunctionClassifier:
    def __init__(self, isa: Isa) -> None:
        self.isa = isa
        self.framed_leaves = 0  # That have a frame which the kernel can follow.
        self._row_states = 0  # A bit for each call state that the rows of the last function had.
        self._scratch = isa.entry(False)
        self._fragments: list[tuple[Function, Fde]] = []

    def by_table(self, function: Function, row: RowCursor, fde: Fde) -> None:
        """Judges a function that has an FDE.

        The function's code must be loaded. `row` is any cursor of the table that watches `dwarf_fp`.
        """
        isa = self.isa
        if not isa.reads_rows:
            self.by_tracking(function, ALL_CALLS)
            return
        row.restart(fde)
        call_state = self._by_rows(function, row)
        function.verdict = VERDICTS[call_state]
        if call_state == NO_CALL:
            self._leaf_by_table(function, row, fde)
            return
        at = function.start - isa.image.base
        is_suspect = call_state == BREAKS and function.origin is Origin.COMPILED
        if is_suspect and isa.saves_out_of_order(isa.image.code, at, at + function.size):
            function.origin_reason = "" if self._begins_in_a_frame(row, fde) else SAVES_OUT_OF_ORDER
        thorough = function.origin is Origin.ASSEMBLY
        if (
            call_state != UNSURE
            and not thorough
            and not isa.doubts(isa.image.code, at, at + function.size, call_state)
        ):
            return
        if self._begins_in_a_frame(row, fde):
            if call_state == UNSURE:
                function.reason = ORPHAN
                self._fragments.append((function, fde))
            return
        thorough = thorough or call_state != UNSURE or function.size <= SHORT_FUNCTION
        track = self.track(function, ALL_CALLS if thorough else FIRST_CALLS)
        if call_state == UNSURE:
            self.conclude(function, track)
            if track.call_state == NO_CALL and not track.met_helper:
                function.verdict = Verdict.UNKNOWN
                function.reason = _UNREACHED
                function.quirk = Quirk.NONE
        elif NO_CALL < track.call_state < UNSURE and not track.invalid:
            self.conclude(function, track)
            if call_state == KEEPS and track.call_state != KEEPS:
                function.origin = Origin.ASSEMBLY  # A compiler's CFI does not promise what its code breaks.
                function.origin_reason = BREAKS_ITS_RECORD

    def _leaf_by_table(self, function: Function, row: RowCursor, fde: Fde) -> None:
        isa = self.isa
        code, at = isa.image.code, function.start - isa.image.base
        has_record = self._row_states & 1 << KEEPS != 0
        if not isa.may_take_register(code, at, at + function.size, has_record):
            self.framed_leaves += 1 if has_record else 0
        elif not self._begins_in_a_frame(row, fde):
            only_saves = not has_record and self._row_states & 1 << BREAKS != 0
            if only_saves and isa.spills_as_compiled(code, at, at + function.size):
                function.quirk = Quirk.TAKES_REGISTER
            else:
                self._track_leaf(function)

    def _track_leaf(self, function: Function) -> None:
        track = self.track(function, ALL_CALLS)
        if track.call_state == NO_CALL and not track.invalid:
            self.conclude(function, track)

    def _begins_in_a_frame(self, row: RowCursor, fde: Fde) -> bool:
        """Says whether the FDE is that of a fragment.

        A landing pad cannot be at offset 0, so GCC may put a nop ahead of a cold fragment's first CFI.
        """
        row.restart(fde)
        row.next_row()
        if not self._is_as_at_entry(row):
            return True
        is_short = row.end < fde.end and row.end - row.start <= _NOP_SIZE
        if not is_short or self.isa.skip_padding(row.start, row.end) != row.end:
            return False
        row.next_row()
        return not self._is_as_at_entry(row)

    def _is_as_at_entry(self, row: RowCursor) -> bool:
        """Says whether the row is that of an entry.

        An assembler may move the first rules of a fragment into a CIE of its own.
        """
        isa = self.isa
        offset = isa.cfa_bias + (isa.word if isa.link == NO_REGISTER else 0)
        return row.is_initial() and row.cfa_offset == offset and rule_kind(row.fp_rule) != OFFSET

    def by_prologue(self, function: Function) -> None:
        """Judges a function of Go, whose toolchain links every frame that it makes.

        The code must be loaded.
        """
        if self.isa.reads_rows:
            site = self._first_call(function.start, function.end)
            if site < 0:
                function.verdict = Verdict.LEAF
                at = function.start - self.isa.image.base
                if self.isa.may_take_register(self.isa.image.code, at, at + function.size, False):
                    self._track_leaf(function)
                return
            if function.origin is Origin.COMPILED and self._links_before(function.start, site):
                function.verdict = Verdict.KEEPS
                function.call_site = site
                return
        if self.by_tracking(function, FIRST_CALLS).call_state == NO_CALL:
            self._track_leaf(function)  # Its only calls are those of the prologue.

    def _links_before(self, vaddr: int, site: int) -> bool:
        """Says whether the frame is linked before `site`, going straight on at each branch."""
        isa = self.isa
        machine = isa.entry(False)
        while vaddr < site and not machine.relinked and machine.flow in (NEXT, BRANCH):
            vaddr += isa.step(machine, isa.image.code, vaddr - isa.image.base, vaddr)
        return machine.relinked and isa.call_state(machine) == KEEPS

    def by_tracking(self, function: Function, depth: int) -> Track:
        track = self.track(function, depth)
        self.conclude(function, track)
        return track

    def track(self, function: Function, depth: int) -> Track:
        track = Track(self.isa, function.start, function.end, depth)
        track.run(function.start, self.isa.entry(function.thumb))
        return track

    def conclude(self, function: Function, track: Track) -> None:
        function.verdict = VERDICTS[track.call_state]
        function.call_site = track.call_site
        function.quirk = Quirk.TAKES_REGISTER if track.takes_register() else track.quirk
        if function.quirk is Quirk.FRAME_POINTER_ONLY and self._is_unoptimised(function):
            function.quirk = Quirk.NONE  # Nobody asked for that frame pointer.
        function.reason = _MILLICODE_FRAME if track.call_state == UNSURE else ""
        if track.invalid and track.call_state <= KEEPS:
            function.verdict = Verdict.UNKNOWN
            function.reason = _UNDECODED
        if function.at_fault:
            if function.origin is Origin.COMPILED:
                function.origin_reason = "" if function.parent else odd_shape(self.isa, function, track)
        elif track.linked and track.call_state == NO_CALL:
            self.framed_leaves += 1

    def _is_unoptimised(self, function: Function) -> bool:
        at = function.start - self.isa.image.base
        return self.isa.is_unoptimised(self.isa.image.code, at, at + function.size)

    def as_fragment(self, function: Function, parent: Function, exits: list[tuple[int, Machine]]) -> None:
        """Judges a cold fragment in the frame that its parent has when it branches there."""
        track = Track(self.isa, function.start, function.end, ALL_CALLS)
        track.run_from(exits)
        if track.call_state != NO_CALL:
            function.parent = parent
            self.conclude(function, track)

    def settle_fragments(self, table: FrameTable, functions: list[Function]) -> None:
        """Judges cold fragments in their parents' frames.

        GCC writes a cold fragment's FDE right after its parent's, and linkers keep that order.
        """
        if not self._fragments:
            return
        in_order = sorted(table.fdes(), key=_place_in_table)
        by_start = {function.start: function for function in functions}
        places = [fde.program for fde in in_order]
        for function, fde in self._fragments:
            index = bisect_left(places, fde.program)
            parent = by_start.pop(in_order[index - 1].start, None) if index else None
            if parent is None:
                continue
            track = self.track(parent, ALL_CODE)
            self.as_fragment(function, parent, track.exits)
            if function.parent is None and track.dispatch is not None and track.dispatch.has_frame():
                self.as_fragment(function, parent, [(function.start, track.dispatch)])  # A switch's cases.
        self._fragments = []

    def _by_rows(self, function: Function, row: RowCursor) -> int:
        """Looks for calls only in the rows that would make the verdict worse. Rows begin at instructions."""
        worst = NO_CALL
        self._row_states = 0
        end = function.start + function.size
        while row.end < end and worst < BREAKS:
            row.next_row()
            call_state = self.isa.row_call_state(row)
            self._row_states |= 1 << call_state
            if call_state > worst:
                site = self._first_call(row.start, min(row.end, end))
                if site >= 0 and (self.isa.link == NO_REGISTER or not row.return_rule):
                    site = self._past_prologue_calls(function, site, min(row.end, end))
                if site >= 0 and call_state == BREAKS and self._is_in_prologue(site, min(row.end, end), row):
                    call_state = KEEPS
                if site >= 0 and call_state > worst:
                    worst = call_state
                    function.call_site = site
                    if row.return_rule == UNDEFINED:
                        function.origin = Origin.TOOLCHAIN  # The outermost frame: _start, or clone's child.
        return worst

    def _past_prologue_calls(self, function: Function, site: int, end: int) -> int:
        while site >= 0:
            size = self.isa.prologue_call_size(function.start, site)
            if not size:
                break
            site = self._first_call(site + size, end)
        return site

    def _is_in_prologue(self, site: int, end: int, row: RowCursor) -> bool:
        """Says whether the call is part of the prologue.

        GCC may schedule a TLS descriptor's call between saving the frame pointer and setting it.
        """
        isa = self.isa
        at = site - isa.image.base
        if not isa.is_tls_call(isa.image.code, at) or self._first_call(site + _TLS_CALL_SIZE, end) >= 0:
            return False
        following = RowCursor(row.reader, row.fde, row.fp)
        following.seek(row.end)
        return isa.row_call_state(following) == KEEPS

    def _first_call(self, start: int, end: int) -> int:
        isa = self.isa
        code = isa.image.code
        base = isa.image.base
        at = isa.next_call(code, start - base, end - base)
        while at >= 0 and (isa.has_helpers or isa.image.ignored_callees):
            machine = self._scratch
            machine.flow = NEXT
            size = isa.step(machine, code, at, base + at)
            if machine.flow == CALL and not isa.is_no_call(
                machine, isa.image.target(base + at, size, machine.target)
            ):
                break
            at = isa.next_call(code, at + size, end - base)
        return base + at if at >= 0 else -1


def _place_in_table(fde: Fde) -> int:
    return fde.program
