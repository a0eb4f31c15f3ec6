"""Finds a file's functions, from the most to the least dependable source, and has each one judged."""

# Hot: compiled by mypyc.

from bisect import bisect_right
from collections.abc import Sequence
from typing import Final

from unwind_audit.unwind.elf.file import EM_ARM, EM_MIPS, ET_REL, STUB_SECTIONS, Elf
from unwind_audit.unwind.elf.gopclntab import go_functions
from unwind_audit.unwind.elf.relocations import Linker
from unwind_audit.unwind.elf.symbols import Symbols, read_symbols
from unwind_audit.unwind.tables.cfi import FrameTable, debug_frame, eh_frame
from unwind_audit.unwind.tables.ehabi import ExceptionIndex, exidx
from unwind_audit.unwind.verdicts.carver import UNCLAIMED, Carver
from unwind_audit.unwind.verdicts.classifier import FunctionClassifier
from unwind_audit.unwind.verdicts.crt import CRT_SECTIONS, CrtCode, is_toolchain_name
from unwind_audit.unwind.verdicts.function import Function, Origin, Verdict
from unwind_audit.unwind.verdicts.image import MAX_FUNCTION_SIZE, Image, Region
from unwind_audit.unwind.verdicts.isa import Isa
from unwind_audit.unwind.verdicts.origins import SYMBOL_WITHOUT_SIZE
from unwind_audit.unwind.verdicts.tracker import ALL_CALLS

_PADDING_OF_ANY_MACHINE: Final = 32  # Where we cannot read the code, a shorter hole is taken for padding.
_USUAL_PADDING: Final = 64


class Holes:
    """Holds the code that no function has been found for yet.

    Each source of functions makes one pass: `claim` in address order, then `finish`.
    """

    def __init__(self, image: Image, isa: Isa | None, ranges: list[tuple[int, int]]) -> None:
        self.ranges = ranges
        self._image = image
        self._isa = isa
        self._left: list[tuple[int, int]] = []
        self._index = -1
        self._at = 0
        self._end = 0
        self._paddings = [b""] * (_USUAL_PADDING + 1)  # The last that was met, by size.

    def claim(self, start: int, end: int) -> int:
        """Takes and loads the range, as far as its hole goes. Returns the size taken: 0 outside the holes."""
        while start >= self._end:
            if not self._next_hole():
                return 0
        if start < self._at:
            return 0
        end = min(min(end, self._end), start + MAX_FUNCTION_SIZE)
        self._leave(self._at, start)
        self._at = end
        if self._isa is not None:
            self._image.load(start, end)
        return end - start

    def finish(self) -> None:
        while self._next_hole():
            pass
        self.ranges = self._left
        self._left = []
        self._index = -1
        self._at = self._end = 0

    def _next_hole(self) -> bool:
        self._leave(self._at, self._end)
        self._at = self._end
        if self._index + 1 >= len(self.ranges):
            return False
        self._index += 1
        self._at, self._end = self.ranges[self._index]
        return True

    def _leave(self, start: int, end: int) -> None:
        if start < end and not self._is_padding(start, end):
            self._left.append((start, end))

    def _is_padding(self, start: int, end: int) -> bool:
        if self._isa is None:
            return end - start < _PADDING_OF_ANY_MACHINE
        if end - start > _USUAL_PADDING:
            return self._isa.first_instruction(start, end) == end
        known = self._paddings[end - start]
        if len(known) and self._image.has_loaded(start, known):
            return True
        data = self._image.read(start, end - start)
        if self._isa.padding.fullmatch(data) is None:
            return False
        self._paddings[end - start] = data
        return True


_SHT_ARM_EXIDX: Final = 0x70000001
_ALL_CRT_CODE: Final = 1536
_GO_MILLICODE_COUNT: Final = 16
_GO_MILLICODE_SIZE: Final = 8192
_SMALL_FILE: Final = 256  # Functions. Among so few, each one of the toolchain's could tip the chain.


class Finder:
    def __init__(
        self, image: Image, isa: Isa | None, debug: Elf | None, assembly: Sequence[tuple[int, int]]
    ) -> None:
        self.functions: list[Function] = []
        self.is_go = False
        self.callees: dict[int, list[int]] = {}  # As `Carver.callees`.
        self.startup = CrtCode(image, isa)
        self.eh_frame = eh_frame(image.elf)
        self._elf = image.elf
        self._debug = debug
        self._image = image
        self._isa = isa
        self.classifier = FunctionClassifier(isa) if isa is not None else None
        self._assembly = sorted(assembly)
        self._symbols: Symbols | None = None
        self._sizeless: set[int] = set()
        self._holes = Holes(image, isa, [])

    def find(self) -> None:
        elf = self._elf
        table = self.eh_frame
        for region in self._image.regions:
            if region.name in STUB_SECTIONS or region.name in CRT_SECTIONS:
                self._add_section(region, table)
            elif elf.sections or table is None or not table.fdes():
                self._holes.ranges.append((region.start, region.end))
            else:  # A segment holds headers and data too.
                fdes = table.fdes()
                self._holes.ranges.append(
                    (max(region.start, fdes[0].start), min(region.end, fdes[len(fdes) - 1].end))
                )
        if table is not None:
            self._add_table(table)
        if not self._only_crt_is_left():
            self._add_go()
        for file in (elf, self._debug):
            if file is not None and not self._only_crt_is_left():
                table = debug_frame(file)
                if table is not None:
                    self._add_table(table)
        self._add_the_rest()
        self.functions.sort(key=_start_of)
        self._mark_toolchain()

    def _only_crt_is_left(self) -> bool:
        return all(self.startup.is_all_in(start, end) for start, end in self._holes.ranges)

    def _wants_all_symbols(self) -> bool:
        return self._elf.type == ET_REL or self._elf.machine == EM_ARM or len(self.functions) < _SMALL_FILE

    def _read_symbols(self) -> Symbols:
        if self._symbols is None:
            self._symbols = read_symbols(
                self._elf, self._debug, None if self._wants_all_symbols() else self._holes.ranges
            )
        return self._symbols

    def _add(self, start: int, end: int, in_table: bool) -> Function | None:
        size = self._holes.claim(start, end)
        if size <= 0:
            return None
        function = Function(start, size, in_table)
        if self._assembly:
            self._mark_assembly(function)
        self.functions.append(function)
        return function

    def _mark_assembly(self, function: Function) -> None:
        index = bisect_right(self._assembly, (function.start + 1, 0)) - 1
        if index >= 0 and function.start < self._assembly[index][1]:
            function.origin, function.origin_reason = Origin.ASSEMBLY, "its DWARF says so"

    def _add_section(self, region: Region, table: FrameTable | None) -> None:
        in_table = table is not None and table.fde_at(region.end - 1) is not None
        function = Function(region.start, min(region.end - region.start, MAX_FUNCTION_SIZE), in_table)
        function.origin = Origin.TOOLCHAIN
        if self.classifier is not None and region.name in CRT_SECTIONS:
            self.classifier.by_tracking(function, ALL_CALLS)
        elif self.classifier is not None:
            function.verdict = Verdict.LEAF
        self.functions.append(function)

    def _add_table(self, table: FrameTable) -> None:
        classifier = self.classifier
        has_modes = self._elf.machine in (EM_ARM, EM_MIPS)
        in_table = not table.is_debug_frame
        fdes = table.fdes()
        if not fdes:
            return
        row = table.cursor(fdes[0], self._isa.dwarf_fp if self._isa is not None else 0)
        for fde in fdes:
            mode = fde.start & 1 if has_modes else 0
            function = self._add(fde.start - mode, fde.end - mode, in_table)
            if function is not None and classifier is not None:
                function.thumb = has_modes and self._is_thumb(function.start, classifier.isa)
                classifier.by_table(function, row, fde)
        self._holes.finish()
        if classifier is not None:
            classifier.settle_fragments(table, self.functions)

    def _is_thumb(self, vaddr: int, isa: Isa) -> bool:
        symbol = self._read_symbols().symbol_at(vaddr)
        if symbol is not None and symbol.start == vaddr:
            return symbol.thumb
        return isa.looks_like_thumb(self._image.code, vaddr - self._image.base, vaddr)

    def _add_go(self) -> None:
        listed = go_functions(self._elf)
        self.is_go = bool(listed)
        runtime = {entry.start: entry for entry in listed if entry.is_runtime()}
        for entry in [entry for entry in runtime.values() if entry.is_millicode()][:_GO_MILLICODE_COUNT]:
            end = min(entry.end, entry.start + _GO_MILLICODE_SIZE)
            self._image.ignored_callees.update(range(entry.start, end))  # Duff's are entered anywhere.
        for entry in listed:
            function = self._add(entry.start, entry.end, False)
            if function is None:
                continue
            function.is_go = True
            function.origin = Origin.TOOLCHAIN if entry.start in runtime else Origin.COMPILED
            if self.classifier is not None:
                self.classifier.by_prologue(function)
        self._holes.finish()

    def _add_the_rest(self) -> None:
        carver = Carver(self.classifier) if self.classifier is not None else None
        modes = self.startup.modes.copy()
        if self._wants_all_symbols() or not self._only_crt_is_left():
            self._add_symbols(carver, modes)
        indexes = _exception_indexes(self._elf)
        if carver is None:
            self._add_unread()
            return
        hints = sorted(set(modes).union(*[index.starts for index in indexes]))
        carver.entries.update(hints)
        for start, end in self._holes.ranges:
            for function in carver.carve(start, end, hints, modes):
                self._mark_assembly(function)
                self.functions.append(function)
        carver.settle()
        self.callees = carver.callees
        if indexes:
            self._mark_indexed(indexes)

    def _add_symbols(self, carver: Carver | None, modes: dict[int, bool]) -> None:
        for symbol in self._read_symbols():
            if carver is not None and not symbol.size:
                modes[symbol.start] = symbol.thumb
                self._sizeless.add(symbol.start)
                continue
            function = self._add(symbol.start, symbol.end, False)
            if function is None:
                continue
            function.vouched = function.end == symbol.end
            if carver is not None:
                function.thumb = symbol.thumb
                carver.judge_symbol(function, ".cold" in symbol.name)
        self._holes.finish()

    def _add_unread(self) -> None:
        """Adds the rest as crt code or as unknown.

        On a machine whose instructions we do not read, only its place and size tell crt code.
        """
        has_tables = any(
            f.in_table and not f.start <= self.startup.entry < f.end
            for f in self.functions
            if f.origin is Origin.COMPILED
        )
        all_crt = has_tables and sum([end - start for start, end in self._holes.ranges]) <= _ALL_CRT_CODE
        for start, end in self._holes.ranges:
            crt = Function(start, end - start if all_crt else self.startup.allowance(start, end), False)
            crt.origin = Origin.TOOLCHAIN
            rest = Function(crt.end, end - crt.end, False)
            rest.reason = UNCLAIMED
            self.functions.extend([function for function in (crt, rest) if function.size])

    def _mark_indexed(self, indexes: list[ExceptionIndex]) -> None:
        """Marks the functions that .ARM.exidx describes.

        A linked file has one index; an object file has one for each section of code.
        """
        by_region = {self._image.region_at(index.starts[0]): index for index in indexes}
        for function in self.functions:
            index = (
                by_region.get(self._image.region_at(function.start))
                if self._elf.type == ET_REL
                else indexes[0]
            )
            if index is not None and index.instructions_at(function.start) is not None:
                function.in_table = True

    def _mark_toolchain(self) -> None:
        for function in self.startup.functions(self.functions):
            function.origin = Origin.TOOLCHAIN
        for index, function in enumerate(self.functions):
            sound = function.in_table and not function.at_fault and function.verdict is not Verdict.UNKNOWN
            if sound or function.is_go or function.origin is Origin.TOOLCHAIN:
                continue
            if self._is_toolchain(function, index):
                function.origin, function.origin_reason = Origin.TOOLCHAIN, ""
            elif not function.in_table and function.start in self._sizeless:
                function.origin_reason = function.origin_reason or SYMBOL_WITHOUT_SIZE

    def _is_toolchain(self, function: Function, index: int) -> bool:
        name = self._symbols.function_name(function.start) if self._symbols is not None else ""
        if name and is_toolchain_name(name, function.size):
            return True
        return self._isa is not None and self._isa.is_runtime(self.functions, index)


def _exception_indexes(elf: Elf) -> list[ExceptionIndex]:
    if elf.machine == EM_ARM and elf.type == ET_REL:
        linker = Linker(elf)
        found = [
            ExceptionIndex(elf, s.vaddr, linker.contents(s)) for s in elf.sections if s.type == _SHT_ARM_EXIDX
        ]
        return [index for index in found if index.starts]
    linked = exidx(elf)
    return [linked] if linked is not None and linked.starts else []


def _start_of(function: Function) -> int:
    return function.start
