"""Judges the functions of a linked file one at a time, since samples pass through few of them.

The verdicts are those of `judge`. A function that .eh_frame describes can be judged alone if it is not at
fault, or if its file plainly has no flag. In any other file, the neighbours of a function at fault help
to tell assembly from compiled code, so there the whole file is judged.
"""

import weakref
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING

from unwind_audit.unwind.architecture import of_elf
from unwind_audit.unwind.elf.dwarf.units import SourceMap, Unit, source_map
from unwind_audit.unwind.elf.file import EM_ARM, ET_REL, STUB_SECTIONS, Elf
from unwind_audit.unwind.elf.gopclntab import go_table
from unwind_audit.unwind.tables.cfi import FrameTable
from unwind_audit.unwind.tables.cfi_program import Fde
from unwind_audit.unwind.verdicts.call_states import CallStates
from unwind_audit.unwind.verdicts.chain import Chain, Thresholds, chain_of
from unwind_audit.unwind.verdicts.classifier import FunctionClassifier
from unwind_audit.unwind.verdicts.crt import is_toolchain_name
from unwind_audit.unwind.verdicts.function import FrameStyle, Function, Origin, Verdict
from unwind_audit.unwind.verdicts.image import MAX_FUNCTION_SIZE, Image
from unwind_audit.unwind.verdicts.isa import KEEPS, UNSURE, Isa, isa_of
from unwind_audit.unwind.verdicts.origins import CallTargets, Origins
from unwind_audit.unwind.verdicts.toolchain import Toolchain, toolchains_of

if TYPE_CHECKING:
    from unwind_audit.unwind.verdicts.judge import Judgement

_PROBES = 128  # Functions, spread evenly over a file, that show whether it plainly has no flag.
_PROBED_CALLERS = 40  # At least so many of them must lack a record,
_LACKING_PER_KEEPING = 8  # and so many for each that keeps one. A file is `off` from three.


class FunctionVerdicts:
    """Answers questions about a file's functions. No answer depends on which questions came before it."""

    def __init__(
        self, elf: Elf, debug: Elf | None, table: FrameTable | None, name_at: Callable[[int], str]
    ) -> None:
        """Takes the file's .eh_frame as `table`, and reads nothing yet."""
        self._elf = elf
        self._debug = debug
        self._name_at = name_at
        self.isa = isa_of(Image(elf))
        self._eh_frame = table
        self._alone: dict[Fde, Function | None] = {}  # None where it takes the whole file.
        self._stubs: dict[int, Function] = {}  # One for each section of them, by its start.

    def function_at(self, vaddr: int) -> Function | None:
        isa, table = self.isa, self._table
        fde = table.fde_at(vaddr) if table else None
        if fde is not None and (known := self._alone.get(fde)):
            return known
        region = isa.image.region_at(vaddr) if isa and table else None
        if isa is None or table is None or region is None:
            return self._whole.function_at(vaddr)
        if region.name in STUB_SECTIONS:
            if region.start not in self._stubs:
                size, in_table = region.end - region.start, table.fde_at(region.end - 1) is not None
                stubs = self._stubs[region.start] = Function(region.start, size, in_table)
                stubs.verdict, stubs.origin = Verdict.LEAF, Origin.TOOLCHAIN
            return self._stubs[region.start]
        if (
            fde is None
            or fde.start < region.start
            or fde.end > min(region.end, fde.start + MAX_FUNCTION_SIZE)
        ):
            return self._whole.function_at(vaddr)
        if fde not in self._alone:
            self._alone[fde] = self._judged_alone(isa, table, fde)
        return self._alone[fde] or self._whole.function_at(vaddr)

    def verdict_at(self, vaddr: int, is_pc: bool) -> Verdict:
        """Returns the verdict of the one call that returns to `vaddr`, or of the state at a pc."""
        function, states = self.function_at(vaddr if is_pc else vaddr - 1), self._call_states
        if function is None or states is None:
            return Verdict.UNKNOWN
        if (
            function.verdict in (Verdict.KEEPS, Verdict.LEAF)
            and not function.at_fault
            and self._begins_in_a_frame(function)
        ):
            return Verdict.KEEPS if self._row_keeps(vaddr) else Verdict.SKIPS  # It is a cold fragment.
        return states.verdict_at(function, vaddr, is_pc)

    def origin_of(self, function: Function) -> Origin:
        """Returns the origin of any function. Only those at fault have had their DWARF read so far."""
        is_open = function.origin is Origin.COMPILED and not function.at_fault
        return Origin.ASSEMBLY if is_open and self._is_assembly(function.start) else function.origin

    def is_compiled(self, function: Function) -> bool:
        """Returns whether there is evidence that a compiler made this function, so that a flag reaches it."""
        root, isa, table = function.parent or function, self.isa, self._eh_frame
        if function.origin is not Origin.COMPILED or isa is None:
            return False
        if root.is_go or root.shows_compiler or self._unit_at(function.start):
            return True
        fde = table.fde_at(root.start) if table else None
        if table is None or fde is None:  # Where compilers write no CFI, its absence says nothing.
            return self.chain is Chain.OFF and (root.in_table or not self._whole.covered_bytes)
        isa.image.load(root.start, root.end)
        style = isa.frame_style(root, table.cursor(fde))
        if style is not FrameStyle.ANYONE or self.chain is not Chain.OFF:
            return style is FrameStyle.COMPILER
        # An interpreter in assembly describes its one frame from its first instruction on.
        return not self._begins_in_a_frame(root)

    @cached_property
    def chain(self) -> Chain:
        return Chain.OFF if self._is_plainly_off else chain_of(self._whole.tally, Thresholds())

    @cached_property
    def toolchain(self) -> Toolchain:
        table = self._table
        if table is None:
            return self._whole.toolchain
        middle = table.fdes()[len(table.fdes()) // 2]
        unit = self._unit_at(middle.start)
        return Toolchain.ZIG if unit and unit.producer.startswith("zig ") else self._toolchains[0]

    def _judged_alone(self, isa: Isa, table: FrameTable, fde: Fde) -> Function | None:
        function = self._classified(isa, table, fde, Origin.COMPILED)
        if function.verdict is Verdict.UNKNOWN:  # A cold fragment needs its parent.
            return None
        if not function.at_fault or function.origin is Origin.TOOLCHAIN:
            return function
        if not self._is_plainly_off or is_toolchain_name(self._name_at(fde.start), function.size):
            return None
        if self._is_assembly(fde.start):
            return self._classified(isa, table, fde, Origin.ASSEMBLY)
        Origins(isa, [function], CallTargets(isa, [function], {}), self._sources).decide(False, 0)
        return function

    def _classified(self, isa: Isa, table: FrameTable, fde: Fde, origin: Origin) -> Function:
        function = Function(fde.start, fde.end - fde.start, True)
        function.origin = origin
        isa.image.load(fde.start, fde.end)
        FunctionClassifier(isa).by_table(function, table.cursor(fde, isa.dwarf_fp), fde)
        return function

    def _begins_in_a_frame(self, function: Function) -> bool:
        isa, table = self.isa, self._eh_frame
        row = table.row_at(function.start) if table else None
        return isa is not None and row is not None and row.cfa_offset > isa.cfa_bias + isa.word

    def _row_keeps(self, vaddr: int) -> bool:
        """Returns whether the CFI has a frame record in place here, or cannot tell."""
        isa, table = self.isa, self._eh_frame
        fde = table.fde_at(vaddr) if table else None
        if isa is None or table is None or fde is None:
            return True
        row = table.cursor(fde, isa.dwarf_fp)
        row.seek(vaddr)
        return isa.row_call_state(row) in (KEEPS, UNSURE)

    def _is_assembly(self, vaddr: int) -> bool:
        return self._sources is not None and self._sources.is_assembly(vaddr)

    def _unit_at(self, vaddr: int) -> Unit | None:
        return self._sources.unit_at(vaddr) if self._sources else None

    @cached_property
    def _table(self) -> FrameTable | None:
        """Returns the .eh_frame, unless the functions of this file cannot be judged alone."""
        elf, table, arch = self._elf, self._eh_frame, of_elf(self._elf)
        if self.isa is None or arch is None or table is None or len(table.fdes()) <= 2 * _PROBES:
            return None
        is_plain = elf.sections and elf.type != ET_REL and elf.machine != EM_ARM
        return table if is_plain and not go_table(elf) and not self._toolchains[0].has_own_backend else None

    @cached_property
    def _is_plainly_off(self) -> bool:
        isa, table = self.isa, self._table
        if isa is None or table is None:
            return False
        fdes = table.fdes()
        probes = (fdes[len(fdes) * n // _PROBES] for n in range(_PROBES))
        judged = [
            self._classified(isa, table, fde, Origin.COMPILED)
            for fde in probes
            if (region := isa.image.region_at(fde.start))
            and fde.end <= min(region.end, fde.start + MAX_FUNCTION_SIZE)
        ]
        lacking, keeping = sum(f.lacks for f in judged), sum(f.verdict is Verdict.KEEPS for f in judged)
        return not isa.abi_links and lacking >= max(_PROBED_CALLERS, _LACKING_PER_KEEPING * keeping)

    @cached_property
    def _whole(self) -> "Judgement":
        from unwind_audit.unwind.verdicts.judge import judge_with  # Many replays never need it.

        return judge_with(self._elf, self._debug, self._sources)

    @cached_property
    def _toolchains(self) -> tuple[Toolchain, ...]:
        return toolchains_of(self._elf, self._debug)

    @cached_property
    def _call_states(self) -> CallStates | None:
        isa = self.isa if self._table else self._whole.isa  # Judging Go teaches it which calls to ignore.
        return CallStates(isa) if isa else None

    @cached_property
    def _sources(self) -> SourceMap | None:
        """Returns the DWARF, which stays open for as long as this object lives."""
        stack = ExitStack()
        weakref.finalize(self, stack.close)
        return stack.enter_context(source_map(self._debug or self._elf, None))
