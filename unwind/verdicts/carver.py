"""Finds and judges the functions of code that has no CFI.

Without a symbol, a function is believed only if its code proves it to be one. A case of a switch or a
cold fragment, tracked as if it were entered by a call, would look like a function without the flag.
"""

# Hot: compiled by mypyc.

from bisect import bisect_left, bisect_right
from typing import Final

from unwind_audit.unwind.verdicts.classifier import ORPHAN, FunctionClassifier
from unwind_audit.unwind.verdicts.function import Function, Origin, Quirk, Verdict
from unwind_audit.unwind.verdicts.isa import NO_CALL, NO_REGISTER
from unwind_audit.unwind.verdicts.machine import Machine
from unwind_audit.unwind.verdicts.tracker import ALL_CALLS, OPEN_ENDED, Track

MAX_CARVED_INSTRUCTIONS: Final = 3_000_000  # In one file: about 12 MB of code. The rest is unknown.
UNCLAIMED: Final = "no table, symbol or call says that a function begins here"
_LONGEST_PIECE: Final = 1 << 16
_EFFORT_OF_A_PIECE: Final = 8
_LONGEST_STUB: Final = 48
_LOCAL_ENTRY: Final = 8  # On ppc64, a tail call may enter a function this far in.
_RESYNCHRONIZE: Final = 16  # After data, the next function is sought at multiples of this.


class Carver:
    def __init__(self, classifier: FunctionClassifier) -> None:
        self.classifier = classifier
        self.isa = classifier.isa
        self.entries: set[int] = set()  # Addresses that are called, or that a table or symbol names.
        self.callees: dict[int, list[int]] = {}  # By the start of each function that calls.
        self._effort = 0
        self._found: list[Function] = []  # In the range that is being carved.
        self._before: Function | None = None  # The last believed function, if the next piece may be its own.
        self._dispatches = False  # That function has an indirect jump.
        self._after_data = False
        self._grown: dict[int, Function] = {}
        self._doubtful: list[Function] = []
        self._unproven: list[Function] = []  # Leaves that take the frame register, unless they are data.
        self._exits: dict[int, tuple[Function, Machine]] = {}

    def judge_symbol(self, function: Function, is_fragment: bool) -> None:
        track = self.classifier.by_tracking(function, ALL_CALLS)
        if is_fragment and not track.entered:
            function.verdict = Verdict.UNKNOWN
            function.reason = ORPHAN
            function.origin_reason = ""
        if is_fragment:
            self._doubtful.append(function)
        self._learn(function, track)

    def carve(self, start: int, end: int, hints: list[int], modes: dict[int, bool]) -> list[Function]:
        """Returns the functions in a range.

        `hints` are sorted addresses at which functions begin; `modes` says of some if they are Thumb.
        """
        self._found = []
        self._before = None
        self._after_data = False
        while start < end and self._effort < MAX_CARVED_INSTRUCTIONS:
            start = self.isa.first_instruction(start, _next_hint(hints, start - 1, end))
            if start < end:
                limit = _next_hint(hints, start, min(end, start + _LONGEST_PIECE))
                function, track = self._piece(start, limit, modes)
                self._place(function, track, limit)
                start = function.end
        if start < end:
            self._found.append(Function(start, end - start, False))
            self._found[len(self._found) - 1].reason = UNCLAIMED
        return self._found

    def settle(self) -> None:
        """Judges what had to wait until all calls and branches were known."""
        for function in self._grown.values():
            if function.size <= _LONGEST_PIECE:
                self.callees[function.start] = self.classifier.by_tracking(function, ALL_CALLS).callees
        for function in self._unproven:
            if function.takes_register and function.start not in self.entries:
                function.quirk, function.origin_reason = Quirk.NONE, ""
        targets = sorted(self._exits)
        for function in self._doubtful:
            if function.size > _LONGEST_PIECE:
                continue
            inside = targets[bisect_left(targets, function.start) : bisect_left(targets, function.end)]
            if inside:
                exits = [(target, self._exits[target][1]) for target in inside]
                self.classifier.as_fragment(function, self._exits[inside[0]][0], exits)
            elif function.reason == UNCLAIMED and function.start in self.entries:
                self.callees[function.start] = self.classifier.by_tracking(function, ALL_CALLS).callees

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
        self._effort += track.instructions + _EFFORT_OF_A_PIECE
        cases_may_call = track.call_state == NO_CALL and track.dispatch is not None
        if cases_may_call or track.last >= function.end:  # Or it followed a tail call.
            track = self.classifier.track(function, ALL_CALLS)
        return function, track

    def _place(self, function: Function, track: Track, limit: int) -> None:
        before = self._before
        known = function.start in self.entries
        if not track.invalid and (known or self._is_believed(track)):
            self._accept(function, track)
        elif before is not None and not known and not track.invalid:
            before.size = function.end - before.start
            if before.verdict is Verdict.LEAF:
                self._grown[before.start] = before
        else:
            self._before = None
            self._after_data = self._after_data or track.invalid
            if self._after_data:
                function.size = min(limit, function.end + -function.end % _RESYNCHRONIZE) - function.start
            self._disbelieve(function, known)

    def _is_believed(self, track: Track) -> bool:
        before = self._before
        if track.unbalanced and (
            track.call_state == NO_CALL or not track.entered
        ):  # Probing loops unbalance.
            return False
        inside = before.start + _LOCAL_ENTRY if before is not None else track.start
        if any(inside < target < track.start for target, _ in track.exits):
            return False
        if track.call_state == NO_CALL:
            return not self._after_data and (track.returns or before is None or not self._dispatches)
        if self._after_data:
            return track.entered and track.returns
        # On x86, compilers leave the stack unaligned when they know that the callee does not mind.
        return track.entered or (track.returns and self.isa.link == NO_REGISTER)

    def _accept(self, function: Function, track: Track) -> None:
        self.classifier.conclude(function, track)
        self._learn(function, track)
        function.vouched = function.start in self.entries
        self._found.append(function)
        if function.takes_register and (track.loses_fp or not track.has_return):
            self._unproven.append(function)
        if not track.entered:
            self._doubtful.append(function)
        only_jumps = track.call_state == NO_CALL and not track.returns and track.framed_end == track.start
        is_stub = only_jumps and function.size <= _LONGEST_STUB  # As the linker's stubs and veneers are.
        if is_stub:
            function.origin, function.origin_reason, function.quirk = Origin.TOOLCHAIN, "", Quirk.NONE
        self._dispatches = track.dispatch is not None
        self._before = function if not is_stub and (self._dispatches or track.call_state != NO_CALL) else None
        self._after_data = False

    def _disbelieve(self, function: Function, known: bool) -> None:
        last = self._found[len(self._found) - 1] if self._found else None
        if self._after_data and last is not None and last.reason == UNCLAIMED and not known:
            last.size = function.end - last.start
        else:
            function.reason = UNCLAIMED
            self._found.append(function)
            self._doubtful.append(function)

    def _learn(self, function: Function, track: Track) -> None:
        self.entries.update(track.callees)
        if track.callees:
            self.callees[function.start] = track.callees
        for target, machine in track.exits:
            if machine.has_frame() and track.entered:
                self._exits[target] = (function, machine)


def _next_hint(hints: list[int], after: int, limit: int) -> int:
    index = bisect_right(hints, after)
    return min(limit, hints[index]) if index < len(hints) else limit
