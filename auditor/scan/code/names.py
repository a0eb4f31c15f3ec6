"""Gives the functions at fault their names and source files."""

from collections.abc import Sequence
from functools import cached_property

from unwind_audit.auditor.scan import signatures
from unwind_audit.auditor.scan.code.faults import total_size, undetermined
from unwind_audit.rules.facts.code import FaultySource, Offender, Offenders
from unwind_audit.unwind.elf.dwarf.producers import shortened
from unwind_audit.unwind.elf.dwarf.units import SourceMap
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.elf.symbols import Symbols, demangled, symbols_at
from unwind_audit.unwind.verdicts.function import Function
from unwind_audit.unwind.verdicts.source_files import SourceFile

NAME_KEPT = 300  # Characters. Demangled templates run to thousands.


class Namer:
    """Names the functions of one file. It reads only the symbols that are asked for, since all are slow."""

    def __init__(
        self,
        elf: Elf,
        debug: Elf | None = None,
        sources: SourceMap | None = None,
        member: str = "",
        files: Sequence[SourceFile] = (),
    ) -> None:
        self._elves = elf, debug
        self._sources = sources
        self._member = member
        self._files = files
        self.knows_sources = bool(sources or member)

    def offenders(self, functions: list[Function], kept: int) -> Offenders:
        symbols = self._symbols(functions[:kept])
        first = tuple(self._offender(function, symbols) for function in functions[:kept])
        return Offenders(len(functions), total_size(functions), first, undetermined(functions))

    def signatures(self, functions: list[Function]) -> str:
        """Returns what identifies these functions in a static library that they may have come from."""
        sample = functions[:: 1 + len(functions) // signatures.MAX_FAULTS]
        return signatures.of_faults(self._symbols(sample), [function.start for function in sample])

    def culprits(self) -> list[FaultySource]:
        """Returns the source files, or the archive's member, that the functions at fault came from."""
        found = [
            FaultySource(
                self._member or file.name,
                len(file.callers),
                len(file.callers) + file.keeps,
                shortened(file.producer),
                len(file.escaped_leaves),
                bool(file.escaped),
            )
            for file in self._files
            if file.callers or file.escaped
        ]
        return found if self.knows_sources or any(culprit.source for culprit in found) else []

    def _symbols(self, functions: list[Function]) -> Symbols:
        return (
            symbols_at(*self._elves, [function.start for function in functions]) if functions else Symbols({})
        )

    @cached_property
    def _file_names(self) -> dict[int, str]:
        return {function.start: file.name for file in self._files for function in file.callers + file.leaves}

    def _source(self, function: Function) -> str:
        unit = self._sources.unit_at(function.start) if self._sources else None
        return unit.source if unit else self._member or self._file_names.get(function.start, "")

    def _offender(self, function: Function, symbols: Symbols) -> Offender:
        name = demangled(symbols.function_name(function.start))[:NAME_KEPT]
        return Offender(
            function.start,
            function.size,
            function.verdict,
            function.origin,
            name,
            self._source(function),
            function.origin_reason,
        )
