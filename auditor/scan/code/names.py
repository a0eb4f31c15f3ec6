"""Gives the functions at fault their names and source files."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from unwind_audit.auditor.scan.code.faults import total_size, undetermined
from unwind_audit.rules.facts.code import FaultySource, Offender, Offenders
from unwind_audit.unwind.elf.dwarf.producers import shortened
from unwind_audit.unwind.elf.dwarf.units import SourceMap, Unit
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.elf.symbols import Symbols, demangled, read_symbols
from unwind_audit.unwind.verdicts.function import Function

NAME_KEPT = 300  # Characters. Demangled templates run to thousands.


class Namer:
    """Symbols are slow to read, so it reads them only when a name is asked for."""

    def __init__(
        self, elf: Elf, debug: Elf | None = None, sources: SourceMap | None = None, member: str = ""
    ) -> None:
        self._files = elf, debug
        self._sources = sources
        self._member = member
        self.knows_sources = bool(sources or member)

    def offenders(self, functions: list[Function], kept: int) -> Offenders:
        first = tuple(map(self._offender, functions[:kept]))
        return Offenders(len(functions), total_size(functions), first, undetermined(functions))

    def culprits(self, callers: Iterable[Function]) -> list[FaultySource]:
        """The compile units, or the archive's member, that those of `callers` which lack came from."""
        if not self.knows_sources:
            return []
        total: Counter[Unit | None] = Counter()
        lacking: Counter[Unit | None] = Counter()
        for function in callers:
            unit = self._unit(function)
            total[unit] += 1
            lacking[unit] += function.lacks
        return [
            FaultySource(self._source(unit), count, total[unit], shortened(unit.producer) if unit else "")
            for unit, count in (+lacking).items()
        ]

    @cached_property
    def _symbols(self) -> Symbols:
        return read_symbols(*self._files)

    def _unit(self, function: Function) -> Unit | None:
        return self._sources.unit_at(function.start) if self._sources else None

    def _source(self, unit: Unit | None) -> str:
        return unit.source if unit else self._member

    def _offender(self, function: Function) -> Offender:
        name = demangled(self._symbols.function_name(function.start))[:NAME_KEPT]
        source = self._source(self._unit(function))
        return Offender(
            function.start,
            function.size,
            function.verdict,
            function.origin,
            name,
            source,
            function.origin_reason,
        )
