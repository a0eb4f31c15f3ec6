"""Finds the state of the chain at one place in a function, whose verdict is that of its worst call."""

from unwind_audit.unwind.tables.cfi import FrameTable, eh_frame
from unwind_audit.unwind.verdicts.classifier import VERDICTS
from unwind_audit.unwind.verdicts.function import Function, Origin, Verdict
from unwind_audit.unwind.verdicts.isa import SKIPS, UNSURE, Isa
from unwind_audit.unwind.verdicts.tracker import ALL_CODE, Track

MAX_TRACKS_KEPT = 256


class CallStates:
    def __init__(self, isa: Isa) -> None:
        self._isa = isa
        self._table: FrameTable | None = None
        self._tracked: dict[int, dict[int, int]] = {}  # By the start of a function.

    def verdict_at(self, function: Function, vaddr: int, is_pc: bool) -> Verdict:
        if not is_pc and not function.lacks:
            return function.verdict
        inside = vaddr if is_pc else vaddr - 1
        state = UNSURE if is_pc or function.origin is Origin.ASSEMBLY else self._by_row(function, inside)
        if state == UNSURE:
            state = self._states(function).get(inside, UNSURE)
        if state != UNSURE:
            return VERDICTS[state]
        return Verdict.BREAKS if function.takes_register else function.verdict

    def _by_row(self, function: Function, vaddr: int) -> int:
        if not function.in_table or not self._isa.reads_rows:
            return UNSURE
        table = self._table = self._table or eh_frame(self._isa.image.elf)
        fde = table.fde_at(vaddr) if table else None
        if table is None or fde is None:
            return UNSURE
        row = table.cursor(fde, self._isa.dwarf_fp)
        row.seek(vaddr)
        state = self._isa.row_call_state(row)
        return UNSURE if state == SKIPS else state  # A row that omits the frame register proves nothing.

    def _states(self, function: Function) -> dict[int, int]:
        if function.start not in self._tracked:
            if len(self._tracked) >= MAX_TRACKS_KEPT:
                self._tracked.clear()
            states = self._tracked[function.start] = {}
            root = function.parent or function
            entries = [(root.start, self._isa.entry(root.thumb))]
            if function.parent:
                parent = Track(self._isa, root.start, root.end, ALL_CODE)
                parent.run_from(entries)
                entries = parent.exits
            track = Track(self._isa, function.start, function.end, ALL_CODE)
            track.states = states
            track.run_from(entries)
        return self._tracked[function.start]
