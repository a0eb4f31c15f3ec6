"""Which compile unit an address belongs to."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from operator import itemgetter

from unwind_audit.unwind.elf.dwarf.sections import DebugSections
from unwind_audit.unwind.elf.dwarf.units import Dwarf, Range, Unit
from unwind_audit.unwind.elf.file import ET_REL, Elf


class SourceMap:
    def __init__(self, dwarf: Dwarf) -> None:
        self._dwarf = dwarf

    def assembly(self) -> list[Range]:
        return [each for unit in self._dwarf.units if unit.is_assembly for each in self._dwarf.ranges(unit)]

    def unit_at(self, vaddr: int) -> Unit | None:
        index = bisect_right(self._ranges, vaddr, key=itemgetter(0)) - 1
        return self._ranges[index][2] if index >= 0 and vaddr < self._ranges[index][1] else None

    @cached_property
    def _ranges(self) -> list[tuple[int, int, Unit]]:
        return sorted(self._dwarf.code_ranges(), key=itemgetter(0, 1))


@contextmanager
def source_map(elf: Elf, dwz: Elf | None) -> Iterator[SourceMap | None]:
    """None for a file without DWARF."""
    if elf.type == ET_REL or not elf.section(".debug_info"):
        yield None
        return
    with opened_dwarf(elf, dwz) as dwarf:
        yield SourceMap(dwarf)


@contextmanager
def opened_dwarf(elf: Elf, dwz: Elf | None) -> Iterator[Dwarf]:
    with ExitStack() as stack:
        shared = stack.enter_context(DebugSections(dwz)) if dwz else None
        yield Dwarf(stack.enter_context(DebugSections(elf)), shared)
