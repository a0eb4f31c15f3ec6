"""Boils the verdicts of a binary's functions down to the facts that leave the worker."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

from unwind_audit.auditor.scan import code_tables
from unwind_audit.auditor.scan.code_units import SourceMap, source_map, source_name, unit_facts
from unwind_audit.rules.facts.code import CodeFacts, Culprit, Offender, Offenders
from unwind_audit.rules.producers import shortened
from unwind_audit.rules.requirements import Requirements
from unwind_audit.unwind.code.chain import Chain, Tally, Thresholds, chain_of
from unwind_audit.unwind.code.function import Function, Origin, Quirk, Verdict
from unwind_audit.unwind.code.judge import Judgement, judge
from unwind_audit.unwind.dwarf import Unit
from unwind_audit.unwind.elf import ET_EXEC, PT_DYNAMIC, Elf
from unwind_audit.unwind.symbols import Symbols, demangled, read_symbols

__all__ = ["archive_code_facts", "code_facts", "unit_facts"]

OFFENDERS_KEPT = 40
CULPRITS_KEPT = 12
NAME_KEPT = 300  # Characters. Demangled templates run to thousands.

_TOOLCHAIN_MARKS = (
    ("ocaml", ".dynstr", b"\0caml_program\0"),
    ("ghc", ".dynstr", b"libHSbase"),
    ("ghc", ".comment", b"GHC "),
)
_MARK_WINDOW = 8 << 20
_C_IN_GO_PERCENT = 5  # Go's own linker drops the tables of the little C that its standard library has.


def code_facts(elf: Elf, debug: Elf | None = None, dwz: Elf | None = None) -> CodeFacts:
    """`debug` is the binary's debug file, and `dwz` the file in which that keeps shared DWARF."""
    with source_map(debug or elf, dwz) as sources:
        judgement = judge(elf, debug, sources.assembly() if sources else ())
        facts = _facts(elf, judgement, _Namer(elf, debug, sources))
    return replace(
        facts,
        header=code_tables.table_header(elf),
        static=elf.type == ET_EXEC and not elf.segment(PT_DYNAMIC),
        debug_frame=bool(elf.section(".debug_frame") or (debug and debug.section(".debug_frame"))),
        saw_debug_file=debug is not None,
        units=unit_facts(debug, dwz) if debug and dwz else None,
    )


def archive_code_facts(members: Iterable[tuple[str, Elf]]) -> CodeFacts:
    """A static archive counts as the one binary that all its members would make."""
    parts = []
    for name, elf in members:
        facts = _facts(elf, judge(elf), _Namer(elf, None, None, name))
        culprits = (Culprit(name, facts.tally.lacking, facts.tally.callers),) if facts.tally.lacking else ()
        parts.append(replace(facts, culprits=culprits, debug_frame=bool(elf.section(".debug_frame"))))
    return _sum([part for part in parts if part.code_size] or parts)


class _Namer:
    """Gives functions their names and source files. It reads symbols only if one is asked for."""

    def __init__(self, elf: Elf, debug: Elf | None, sources: SourceMap | None, member: str = "") -> None:
        self._files = elf, debug
        self._sources = sources
        self._member = member
        self.knows_sources = bool(sources or member)

    @cached_property
    def _symbols(self) -> Symbols:
        return read_symbols(*self._files)

    def offenders(self, functions: Sequence[Function], kept: int = OFFENDERS_KEPT) -> Offenders:
        first = tuple(map(self._offender, functions[:kept]))
        return Offenders(len(functions), sum(function.size for function in functions), first)

    def culprits(self, callers: Iterable[Function]) -> list[Culprit]:
        if not self._sources:
            return []
        lacking: Counter[Unit | None] = Counter()
        keeps: Counter[Unit | None] = Counter()
        for function in callers:
            (keeps if function.verdict is Verdict.KEEPS else lacking)[
                self._sources.unit_at(function.start)
            ] += 1
        return [
            Culprit(source_name(unit) or "(unnamed)", count, count + keeps[unit], shortened(unit.producer))
            if unit
            else Culprit("", count, count + keeps[unit])
            for unit, count in lacking.items()
        ]

    def _offender(self, function: Function) -> Offender:
        name = demangled(self._symbols.name_at(function.start))[:NAME_KEPT]
        unit = self._sources.unit_at(function.start) if self._sources else None
        source = source_name(unit) if unit else self._member
        return Offender(function.start, function.size, function.verdict, function.origin, name, source)


def _facts(elf: Elf, judgement: Judgement, namer: _Namer) -> CodeFacts:
    keeps, skips, breaks, compiled = Verdict.KEEPS, Verdict.SKIPS, Verdict.BREAKS, Origin.COMPILED
    faulty = [f for f in judgement.functions if f.verdict is breaks or f.verdict is skips]
    lacking = [f for f in faulty if f.origin is compiled]
    sound = (f for f in judgement.functions if f.verdict is keeps and f.origin is compiled)
    culprits = namer.culprits(chain(lacking, sound)) if lacking else []
    # Where nearly every function is at fault and nothing tells them apart, their names are not worth reading.
    everywhere = chain_of(judgement.tally, Thresholds()) is Chain.OFF and not namer.knows_sources
    covered = _covered_percent(judgement)
    untabled = (covered or 0) < Requirements().table_coverage_percent and len(judgement.gaps) > OFFENDERS_KEPT
    return CodeFacts(
        judgement.tally,
        code_size=judgement.code_size,
        table_size=code_tables.table_size(elf),
        covered_percent=covered,
        reason=judgement.reason,
        toolchain=judgement.toolchain or (_other_toolchain(elf) if lacking else ""),
        lacking=namer.offenders(lacking, 0 if everywhere else OFFENDERS_KEPT),
        assembly=namer.offenders([f for f in faulty if f.origin is Origin.ASSEMBLY]),
        gaps=namer.offenders(judgement.gaps, 0 if untabled else OFFENDERS_KEPT),
        lacking_in_table=sum(function.in_table for function in lacking),
        quirk=_main_quirk(Counter(function.quirk for function in lacking)),
        culprits=_worst(culprits),
        culprit_count=len(culprits),
        sframe_version=code_tables.sframe_version(elf),
    )


def _other_toolchain(elf: Elf) -> str:
    for toolchain, name, mark in _TOOLCHAIN_MARKS:
        section = elf.section(name)
        if section and mark in elf.blob.read(section.offset, min(section.size, _MARK_WINDOW)):
            return toolchain
    return ""


def _covered_percent(judgement: Judgement) -> float | None:
    """Go's code has a table of its own, so only C that is a real part of a Go program needs .eh_frame."""
    size = judgement.code_size - judgement.go_size
    if 100 * size <= _C_IN_GO_PERCENT * judgement.code_size:
        return None
    return min(100.0, 100 * judgement.covered_bytes / size)


def _main_quirk(counts: Counter[Quirk]) -> Quirk:
    return next((quirk for quirk, count in counts.most_common(1) if 2 * count >= counts.total()), Quirk.NONE)


def _worst(culprits: Iterable[Culprit]) -> tuple[Culprit, ...]:
    return tuple(sorted(culprits, key=lambda culprit: (-culprit.lacking, culprit.source))[:CULPRITS_KEPT])


def _sum(parts: Sequence[CodeFacts]) -> CodeFacts:
    def total(of: Callable[[CodeFacts], int]) -> int:
        return sum(map(of, parts))

    def mean(of: Callable[[CodeFacts], float]) -> float:
        return sum(of(part) * part.code_size for part in parts) / code_size if code_size else 100.0

    def joined(of: Callable[[CodeFacts], Offenders]) -> Offenders:
        first = tuple(offender for part in parts for offender in of(part).first)[:OFFENDERS_KEPT]
        return Offenders(total(lambda part: of(part).count), total(lambda part: of(part).size), first)

    code_size = total(lambda part: part.code_size)
    culprits = [culprit for part in parts for culprit in part.culprits]
    quirks: Counter[Quirk] = Counter()
    for part in parts:
        quirks[part.quirk] += part.lacking.count
    tally = Tally(
        keeps=total(lambda part: part.tally.keeps),
        skips=total(lambda part: part.tally.skips),
        breaks=total(lambda part: part.tally.breaks),
        leaf=total(lambda part: part.tally.leaf),
        unknown=total(lambda part: part.tally.unknown),
        longest_run=max((part.tally.longest_run for part in parts), default=0),
        judged_percent=mean(lambda part: part.tally.judged_percent),
        has_walker=all(part.tally.has_walker for part in parts),
    )
    judged = chain_of(tally, Thresholds()) not in (Chain.UNKNOWN, Chain.NOT_APPLICABLE)
    return CodeFacts(
        tally,
        code_size=code_size,
        table_size=total(lambda part: part.table_size),
        covered_percent=mean(lambda part: part.covered_percent or 0) if code_size else None,
        reason=""
        if judged
        else max(parts, key=lambda part: part.code_size).reason
        if parts
        else "it holds no code",
        toolchain=next((part.toolchain for part in parts if part.toolchain), ""),
        lacking=joined(lambda part: part.lacking),
        assembly=joined(lambda part: part.assembly),
        gaps=joined(lambda part: part.gaps),
        lacking_in_table=total(lambda part: part.lacking_in_table),
        quirk=_main_quirk(+quirks),
        culprits=_worst(culprits),
        culprit_count=len(culprits),
        debug_frame=any(part.debug_frame for part in parts),
        sframe_version=next((part.sframe_version for part in parts if part.sframe_version is not None), None),
    )
