"""Decides which of the functions at fault are assembly, where DWARF does not say.

Such a block is assembly, or an object that was built with other flags. That object must still fail, so the
lack alone decides nothing. What tells the two apart is that compiled code calls other compiled code, and
assembly seldom does.
"""

# Hot: compiled by mypyc.

from bisect import bisect_right
from collections.abc import Callable
from typing import Final

from unwind_audit.unwind.elf.dwarf.units import SourceMap
from unwind_audit.unwind.elf.file import ET_REL, STUB_SECTIONS
from unwind_audit.unwind.verdicts.chain import Thresholds
from unwind_audit.unwind.verdicts.function import FrameStyle, Function, Origin, Verdict
from unwind_audit.unwind.verdicts.image import IMPORTED
from unwind_audit.unwind.verdicts.isa import Isa
from unwind_audit.unwind.verdicts.tracker import ALL_CALLS, Track

_OBJECT_CALLERS: Final = 3  # That call compiled code: so many make a block an object,
_OBJECT_PERCENT: Final = 25  # if they are over this share of its callers.


class Block:
    """Weighs a run of functions by what they call.

    `callees` holds the targets of each caller's calls, by its start.
    """

    def __init__(
        self, functions: list[Function], callees: dict[int, list[int]], is_compiled: Callable[[int], bool]
    ) -> None:
        self._callees = callees
        self._start = functions[0].start
        self._end = functions[len(functions) - 1].end
        callers = [function for function in functions if function.start in callees]
        self._outward = self._leading_to(is_compiled, [f for f in callers if f.origin is Origin.COMPILED])
        few = _OBJECT_PERCENT * len(callers) // 100
        strays = len([function for function in callers if not self.keeps_within(function)])
        self.is_closed = not strays
        self.is_object = len(self._outward) > few and len(self._outward) >= _OBJECT_CALLERS
        self.has_assembly = len(self._outward) <= few and any(f.origin_reason for f in functions)
        self.is_inward = self.has_assembly or strays <= few  # It behaves as assembly does.

    def leads_outward(self, function: Function) -> bool:
        """Says whether it calls compiled code, itself or through other functions of the block."""
        return function.start in self._outward

    def keeps_within(self, function: Function) -> bool:
        """Says whether it makes only direct calls into the block, and none that leads on to compiled code."""
        targets = self._callees.get(function.start, [])
        return function.start not in self._outward and all(self._start <= at < self._end for at in targets)

    def _leading_to(self, is_compiled: Callable[[int], bool], callers: list[Function]) -> set[int]:
        """Returns the starts of those that call compiled code, themselves or through each other."""
        found: set[int] = set()
        callers_of: dict[int, list[int]] = {}
        for function in callers:
            for target in self._callees[function.start]:
                if self._start <= target < self._end:
                    callers_of.setdefault(target, []).append(function.start)
                elif function.start not in found and is_compiled(target):
                    found.add(function.start)
        waiting = list(found)
        while waiting:
            for start in callers_of.pop(waiting.pop(), []):
                found.add(start)
                waiting.append(start)
        return found


SYMBOL_WITHOUT_SIZE: Final = "its symbol has no size"
_ABI_REQUIRES: Final = "the ABI requires the back chain, so no compiler leaves it out"
_GO_KEEPS: Final = "Go's compiler keeps the frame pointer"
_AMONG_ASSEMBLY: Final = "it has no unwind table entry, and lies among assembly"
_PACKED_APART: Final = (
    "it has no unwind table entry, calls only its like, and is not aligned as compiled code is"
)
_CALLS_ONLY_ASSEMBLY: Final = "it lies among assembly, and calls no compiled code"
_CLOSED_AND_PLAIN: Final = "it and its neighbours call only each other, and none has a compiler's frame"
_ODD_FRAME: Final = "its CFI describes a frame that no compiler builds"
_NO_ENTRY: Final = "it has no unwind table entry, though its file has others"
_OTHER_LEAVES_KEEP: Final = "the other leaves of its file keep the frame register"

_ALIGNMENT: Final = 16
_CLOSED_CALLERS: Final = 4


class CallTargets:
    """Tells what each function calls. `known` holds the targets that were seen while it was judged."""

    def __init__(self, isa: Isa, functions: list[Function], known: dict[int, list[int]]) -> None:
        self.known = known
        self._isa = isa
        self._functions = functions
        self._starts: list[int] = []

    def of(self, function: Function) -> list[int]:
        if function.start not in self.known:
            track = Track(self._isa, function.start, function.end, ALL_CALLS)
            track.run(function.start, self._isa.entry(function.thumb))
            self.known[function.start] = track.callees
        return self.known[function.start]

    def calls_compiled(self, function: Function) -> bool:
        """Says whether it calls into another file, or calls a function that keeps the chain."""
        return any(
            self._is_elsewhere(target) or (target >= 0 and self._function_at(target).verdict is Verdict.KEEPS)
            for target in self.of(function)
        )

    def may_be_compiled(self, target: int) -> bool:
        """Says whether a call's target lies in another file, or has a table entry and is not assembly."""
        if self._is_elsewhere(target):
            return True
        callee = self._function_at(target)
        return callee.start <= target < callee.end and callee.in_table and callee.is_counted

    def _is_elsewhere(self, target: int) -> bool:
        region = self._isa.image.region_at(target)
        if region is None:
            return target == IMPORTED or self._isa.image.elf.type == ET_REL
        return region.name in STUB_SECTIONS

    def _function_at(self, target: int) -> Function:
        if not self._starts:
            self._starts = [each.start for each in self._functions]
        return self._functions[max(0, bisect_right(self._starts, target) - 1)]


class Origins:
    """Moves functions at fault from the origin `compiled` to `assembly` or `undetermined`."""

    def __init__(
        self, isa: Isa, functions: list[Function], targets: CallTargets, sources: SourceMap | None
    ) -> None:
        self._isa = isa
        self._functions = functions
        self._targets = targets
        self._sources = sources
        self._is_object = isa.image.elf.type == ET_REL  # So all of it comes from one source file.
        self.inward_size = 0  # Of the code without a table entry that is, or behaves like, assembly.
        self._in_table = 0
        self._aligned = 0

    def decide(self, go_keeps: bool, framed_leaves: int) -> None:
        blocks: list[list[Function]] = []
        block: list[Function] = []
        leaves: list[Function] = []
        keeping = lacking = 0
        for function in self._functions:
            if function.origin is Origin.TOOLCHAIN:
                continue
            if function.in_table or function.is_go:
                self._in_table += 1
                self._aligned += 0 if function.start % _ALIGNMENT else 1
                if block:
                    blocks.append(block)
                    block = []
            else:
                block.append(function)
            if function.verdict is Verdict.KEEPS:
                keeping += 1
            elif function.origin is Origin.COMPILED and function.at_fault:
                self._by_itself(function, go_keeps)
                if function.origin is Origin.COMPILED and function.lacks:
                    lacking += 1
                elif function.origin is Origin.COMPILED:
                    leaves.append(function)
        if self._in_table or self._is_object:
            for each in [*blocks, block] if block else blocks:
                self._by_block(each)
        if 0 < lacking < keeping:
            self._by_company()
        # Beside many callers that lack, such a leaf is from the same object as they are.
        if lacking < min(keeping, Thresholds().partial_run) and framed_leaves > len(leaves):
            for function in leaves:
                self._assign(function, Origin.UNDETERMINED, _OTHER_LEAVES_KEEP)

    def _by_itself(self, function: Function, go_keeps: bool) -> None:
        if function.is_go:
            if go_keeps:
                function.origin, function.origin_reason = Origin.ASSEMBLY, _GO_KEEPS
        elif self._isa.abi_links:
            function.origin, function.origin_reason = Origin.ASSEMBLY, _ABI_REQUIRES
        elif function.origin_reason:
            self._assign(function, Origin.ASSEMBLY, function.origin_reason)
        elif function.frame_style is FrameStyle.ASSEMBLY:
            self._assign(function, Origin.ASSEMBLY, _ODD_FRAME)

    def _by_block(self, functions: list[Function]) -> None:
        block = Block(functions, self._targets.known, self._targets.may_be_compiled)
        suspects = (
            [] if block.is_object else [f for f in functions if f.origin is Origin.COMPILED and f.at_fault]
        )
        is_apart = block.is_closed and self._is_packed_apart(suspects)
        for function in suspects:
            if block.has_assembly and block.keeps_within(function):
                self._assign(function, Origin.ASSEMBLY, _AMONG_ASSEMBLY)
            elif is_apart:
                self._assign(function, Origin.ASSEMBLY, _PACKED_APART)
            elif self._in_table:
                self._assign(function, Origin.UNDETERMINED, _NO_ENTRY)
        for function in functions:
            if function.origin is Origin.ASSEMBLY or (block.is_inward and not self._is_described(function)):
                self.inward_size += function.size

    def _by_company(self) -> None:
        """Marks the neighbours of known assembly.

        Assembly with CFI lies between functions that keep, and only some of it has an odd shape.
        """
        stretch: list[Function] = []
        for function in self._functions:
            if function.verdict is Verdict.KEEPS or not function.in_table:
                self._by_stretch(stretch)
                stretch = []
            elif function.origin is not Origin.TOOLCHAIN:
                stretch.append(function)
        self._by_stretch(stretch)

    def _by_stretch(self, functions: list[Function]) -> None:
        callers = [function for function in functions if function.lacks and function.parent is None]
        looks_handwritten = len(callers) >= _CLOSED_CALLERS and not any(
            function.frame_style is FrameStyle.COMPILER for function in functions
        )
        if not looks_handwritten and not any(function.origin is Origin.ASSEMBLY for function in functions):
            return
        callees = {function.start: self._targets.of(function) for function in callers}
        block = Block(functions, callees, self._targets.may_be_compiled)
        for function in callers:
            if block.has_assembly and not block.leads_outward(function):
                self._assign(function, Origin.ASSEMBLY, _CALLS_ONLY_ASSEMBLY)
            elif looks_handwritten and block.is_closed:
                self._assign(function, Origin.ASSEMBLY, _CLOSED_AND_PLAIN)

    def _assign(self, function: Function, origin: Origin, reason: str) -> None:
        """Sets the origin, unless it is settled already or DWARF says that a compiler made the function."""
        if function.origin is not Origin.COMPILED:
            return
        if self._is_described(function):
            function.origin_reason = ""
        else:
            function.origin, function.origin_reason = origin, reason

    def _is_described(self, function: Function) -> bool:
        return self._sources is not None and self._sources.unit_at(function.start) is not None

    def _is_packed_apart(self, suspects: list[Function]) -> bool:
        aligned = sum([1 for function in suspects if function.start % _ALIGNMENT == 0])
        return 3 * self._aligned > 2 * self._in_table and 2 * aligned <= len(suspects)
