"""Finds and judges the functions of code that has no CFI.

Without a symbol, a function is believed only if its code proves it to be one. A case of a switch or a
cold fragment, tracked as if it were entered by a call, would look like a function without the flag.
"""

# Hot: compiled by mypyc.

from bisect import bisect_left, bisect_right
from typing import Final

from unwind_audit.unwind.code.appraiser import ORPHAN, Appraiser
from unwind_audit.unwind.code.function import Function, Origin, Verdict
from unwind_audit.unwind.code.isa import NO_CALL, NO_REGISTER
from unwind_audit.unwind.code.machine import Machine
from unwind_audit.unwind.code.tracker import ALL_CALLS, OPEN_ENDED, Track

UNCLAIMED: Final = "no table, symbol or call says that a function begins here"
_LONGEST_PIECE: Final = 1 << 16
_LONGEST_STUB: Final = 48
_RESYNCHRONIZE: Final = 16  # After data, the next function is sought at multiples of this.
_EFFORT: Final = 4  # Instructions tracked for each byte of code, at most.


class Carver:
    def __init__(self, appraiser: Appraiser) -> None:
        self.appraiser = appraiser
        self.isa = appraiser.isa
        self.entries: set[int] = set()  # Addresses that are called, or that a table or symbol names.
        self._dispatches = False  # The last believed function has an indirect jump.
        self._doubtful: list[Function] = []
        self._exits: dict[int, tuple[Function, Machine]] = {}

    def judge_symbol(self, function: Function, is_fragment: bool) -> None:
        track = self.appraiser.by_tracking(function, ALL_CALLS)
        if is_fragment and track.standing != NO_CALL:
            function.verdict = Verdict.UNKNOWN
            function.reason = ORPHAN
        if is_fragment or not track.entered:
            self._doubtful.append(function)
        self._learn(function, track)

    def carve(self, start: int, end: int, hints: list[int], modes: dict[int, bool]) -> list[Function]:
        """`hints` are sorted addresses at which functions begin; `modes` says of some if they are Thumb."""
        functions: list[Function] = []
        grown: dict[int, Function] = {}
        effort = _EFFORT * (end - start) + _LONGEST_PIECE
        before: Function | None = None  # The last believed function, if it ends here and may go on.
        after_data = False
        while start < end:
            index = bisect_left(hints, start)
            start = self.isa.first_instruction(start, min(end, hints[index]) if index < len(hints) else end)
            if start == end:
                break
            index = bisect_right(hints, start)
            limit = min(end, start + _LONGEST_PIECE, hints[index] if index < len(hints) else end)
            function, track = self._piece(start, limit, modes)
            effort -= len(track.visited)
            known = start in self.entries
            if effort < 0:
                function.size = end - start
            if effort >= 0 and (known or self._is_believed(track, before, after_data)) and not track.invalid:
                self._accept(function, track)
                functions.append(function)
                goes_on = track.dispatch is not None or track.standing != NO_CALL
                before = function if goes_on and function.origin is not Origin.TOOLCHAIN else None
                after_data = False
            elif before is not None and not known and not track.invalid and effort >= 0:
                before.size = function.end - before.start
                grown[before.start] = before
            else:
                after_data = after_data or track.invalid
                if after_data:
                    function.size = max(
                        function.size, min(limit, function.end + -function.end % _RESYNCHRONIZE) - start
                    )
                self._disbelieve(function, functions, after_data)
                before = None
            start = function.end
        for function in grown.values():
            if function.verdict is Verdict.LEAF:
                self.appraiser.by_tracking(function, ALL_CALLS)
        return functions

    def settle(self) -> None:
        """Judges what had to wait until all calls and branches were known."""
        targets = sorted(self._exits)
        for function in self._doubtful:
            inside = targets[bisect_left(targets, function.start) : bisect_left(targets, function.end)]
            if inside:
                exits = [(target, self._exits[target][1]) for target in inside]
                self.appraiser.as_fragment(function, self._exits[inside[0]][0], exits)
            elif function.reason == UNCLAIMED and function.start in self.entries:
                self.appraiser.by_tracking(function, ALL_CALLS)

    def _piece(self, start: int, limit: int, modes: dict[int, bool]) -> tuple[Function, Track]:
        isa = self.isa
        isa.image.load(start, limit)
        thumb = modes.get(start)
        if thumb is None:
            thumb = isa.looks_like_thumb(isa.image.code, start - isa.image.base, start)
        track = Track(isa, start, limit, OPEN_ENDED)
        track.entries = self.entries
        track.run(start, isa.entry(thumb))
        function = Function(start, max(1, track.extent() - start), False)
        function.thumb = thumb
        if max(track.visited) >= function.end:  # It followed a tail call.
            track = self.appraiser.track(function, ALL_CALLS)
        return function, track

    def _is_believed(self, track: Track, before: Function | None, after_data: bool) -> bool:
        if track.unbalanced:
            return False
        if before is not None and any(before.start < target < track.start for target, _ in track.exits):
            return False
        if track.standing == NO_CALL:
            return not after_data and (track.returns or before is None or not self._dispatches)
        if after_data:
            return track.entered and track.returns
        # On x86, compilers leave the stack unaligned when they know that the callee does not mind.
        return track.entered or (track.returns and self.isa.link == NO_REGISTER)

    def _accept(self, function: Function, track: Track) -> None:
        self.appraiser.conclude(function, track)
        self._learn(function, track)
        self._dispatches = track.dispatch is not None
        if not track.entered:
            self._doubtful.append(function)
        framed = track.framed_end > track.start
        if track.standing == NO_CALL and not track.returns and not framed and function.size <= _LONGEST_STUB:
            function.origin = Origin.TOOLCHAIN  # It only jumps on, as the linker's stubs and veneers do.

    def _disbelieve(self, function: Function, functions: list[Function], is_data: bool) -> None:
        last = functions[len(functions) - 1] if functions else None
        if is_data and last is not None and last.reason == UNCLAIMED and function.start not in self.entries:
            last.size = function.end - last.start
        else:
            function.reason = UNCLAIMED
            functions.append(function)
            self._doubtful.append(function)

    def _learn(self, function: Function, track: Track) -> None:
        self.entries.update(track.callees)
        for target, machine in track.exits:
            if machine.has_frame() and track.entered:
                self._exits[target] = (function, machine)
