"""Boils the verdicts of a binary's functions down to the facts that leave the worker."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from unwind_audit.auditor.scan import signatures
from unwind_audit.auditor.scan.code import tables
from unwind_audit.auditor.scan.code.cfi import archive_cfi_facts, cfi_facts
from unwind_audit.auditor.scan.code.faults import Faults
from unwind_audit.auditor.scan.code.names import Namer
from unwind_audit.auditor.scan.code.units import unit_facts
from unwind_audit.rules.causes.wording import NAMES_IN_A_MESSAGE
from unwind_audit.rules.facts.code import CodeFacts, FaultySource, Offenders
from unwind_audit.unwind.elf.dwarf.units import source_map
from unwind_audit.unwind.elf.file import ET_EXEC, PT_DYNAMIC, Elf
from unwind_audit.unwind.projection.functions import grouped_by_kind
from unwind_audit.unwind.verdicts.chain import Chain, Thresholds, VerdictCounts, chain_of
from unwind_audit.unwind.verdicts.function import Origin, Quirk
from unwind_audit.unwind.verdicts.judge import Judgement, judge, judge_with, without_collection
from unwind_audit.unwind.verdicts.toolchain import Toolchain

OFFENDERS_KEPT = 40
CULPRITS_KEPT = 200  # So that a baseline knows them all.
CULPRITS_KEPT_IF_OFF = 12

_COMMENT_KEPT = 256
_C_IN_GO_PERCENT = 5  # Go's own linker drops the tables of the little C that its standard library has.


class _NameLimits(NamedTuple):
    """Holds the number of functions of each kind that may still be named."""

    lacking: int = OFFENDERS_KEPT
    assembly: int = OFFENDERS_KEPT
    gaps: int = OFFENDERS_KEPT
    leaves: int = OFFENDERS_KEPT

    def after(self, facts: CodeFacts) -> "_NameLimits":
        named = facts.lacking, facts.assembly, facts.gaps, facts.leaves
        return _NameLimits(
            *(limit - len(offenders.first) for limit, offenders in zip(self, named, strict=True))
        )


@without_collection()
def code_facts(
    elf: Elf,
    debug: Elf | None = None,
    dwz: Elf | None = None,
    *,
    by_name: bool = False,
    verify_cfi: bool = False,
) -> CodeFacts:
    """Judges a binary. `debug` is its debug file, and `dwz` the file that holds their shared DWARF."""
    with source_map(debug or elf, dwz) as sources:
        judgement = judge_with(elf, debug, sources)
        namer = Namer(elf, debug, sources, files=judgement.source_files)
        faults = Faults(judgement.functions)
        facts = _facts(elf, judgement, faults, namer, _limits_for(judgement, namer))
        cfi = cfi_facts(elf, namer) if verify_cfi else None
    return replace(
        facts,
        cfi=cfi,
        signatures=namer.signatures(faults.lacking + faults.leaves) if judgement.tally.keeps else "",
        header=tables.table_header(elf),
        static=elf.type == ET_EXEC and not elf.segment(PT_DYNAMIC),
        debug_frame=bool(elf.section(".debug_frame") or (debug and debug.section(".debug_frame"))),
        saw_debug_file=debug is not None,
        comment=_comment(elf),
        sframe=tables.sframe_use(elf),
        functions=grouped_by_kind(judgement.functions, elf, debug) if by_name else (),
        units=unit_facts(debug, dwz) if debug and dwz else None,
    )


def archive_code_facts(members: Iterable[tuple[str, Elf]], *, verify_cfi: bool = False) -> CodeFacts:
    """Judges a static archive, as the one binary that all its members would make."""
    parts, cfi, limits = [], [], _NameLimits()
    for name, elf in members:
        judgement = judge(elf)
        namer = Namer(elf, member=name, files=judgement.source_files)
        facts = _facts(elf, judgement, Faults(judgement.functions), namer, limits)
        parts.append(replace(facts, debug_frame=bool(elf.section(".debug_frame"))))
        limits = limits.after(facts)
        if verify_cfi:
            cfi.append(cfi_facts(elf, namer))
    whole = _sum([part for part in parts if part.code_size] or parts)
    whole = replace(whole, signatures=signatures.of_archive(elf for _, elf in members))
    return replace(whole, cfi=archive_cfi_facts(cfi)) if verify_cfi else whole


def _comment(elf: Elf) -> str:
    section = elf.section(".comment")
    if section is None or not section.has_contents or section.offset + section.size > elf.blob.size:
        return ""
    return elf.blob.read(section.offset, min(section.size, _COMMENT_KEPT)).decode("ascii", "replace")


def _limits_for(judgement: Judgement, namer: Namer) -> _NameLimits:
    """Returns how many functions to name. Names tell little where nearly every function is at fault."""
    limits = _NameLimits()
    if chain_of(judgement.tally, Thresholds()) is Chain.OFF and not namer.knows_sources:
        limits = limits._replace(lacking=0, leaves=0)
    if not judgement.covered_bytes and not any(gap.origin is Origin.ASSEMBLY for gap in judgement.gaps):
        limits = limits._replace(gaps=NAMES_IN_A_MESSAGE)
    return limits


def _facts(elf: Elf, judgement: Judgement, faults: Faults, namer: Namer, limits: _NameLimits) -> CodeFacts:
    lacking = faults.lacking
    culprits = namer.culprits()
    escaped_leaves = [leaf for file in judgement.source_files for leaf in file.escaped_leaves]
    return CodeFacts(
        judgement.tally,
        code_size=judgement.code_size,
        table_size=tables.table_size(elf),
        covered_percent=_covered_percent(judgement),
        reason=judgement.reason,
        toolchain=judgement.toolchain,
        lacking=namer.offenders(lacking, limits.lacking),
        assembly=namer.offenders(faults.assembly, limits.assembly),
        gaps=namer.offenders(judgement.gaps, limits.gaps),
        leaves=namer.offenders(faults.leaves, limits.leaves),
        escaped_leaves=namer.offenders(escaped_leaves, limits.leaves),
        go_runtime=namer.offenders(faults.go_runtime, limits.leaves),
        inward_size=judgement.inward_size,
        has_rust=Toolchain.RUST in judgement.toolchains,
        quirk=_main_quirk(Counter(faults.quirks)),
        culprits=_worst(culprits, judgement.tally),
        culprit_count=len(culprits),
        sframe_version=tables.sframe_version(elf),
    )


def _covered_percent(judgement: Judgement) -> float | None:
    """Returns the share of the code that has table entries, or None if none needs them.

    Go's code has a table of its own, so only C that is a real part of a Go program needs .eh_frame.
    """
    size = judgement.code_size - judgement.go_size
    if 100 * size <= _C_IN_GO_PERCENT * judgement.code_size:
        return None
    return min(100.0, 100 * judgement.covered_bytes / size)


def _main_quirk(counts: Counter[Quirk]) -> Quirk:
    return next((quirk for quirk, count in counts.most_common(1) if 2 * count >= counts.total()), Quirk.NONE)


def _worst(culprits: Iterable[FaultySource], tally: VerdictCounts) -> tuple[FaultySource, ...]:
    kept = CULPRITS_KEPT_IF_OFF if chain_of(tally, Thresholds()) is Chain.OFF else CULPRITS_KEPT
    return tuple(sorted(culprits, key=lambda each: (not each.escaped, -each.functions, each.source))[:kept])


def _unjudged(parts: Sequence[CodeFacts]) -> str:
    """Returns the reason of the member with the most code that was not judged."""
    if not parts:
        return "it has no code of its own"
    return max(
        parts, key=lambda part: (part.code_size * (100 - part.tally.judged_percent), part.code_size)
    ).reason


def _sum(parts: Sequence[CodeFacts]) -> CodeFacts:
    def total(of: Callable[[CodeFacts], int]) -> int:
        return sum(map(of, parts))

    def mean(of: Callable[[CodeFacts], float]) -> float:
        return sum(of(part) * part.code_size for part in parts) / code_size if code_size else 100.0

    def joined(of: Callable[[CodeFacts], Offenders]) -> Offenders:
        first = tuple(offender for part in parts for offender in of(part).first)
        count, size = total(lambda part: of(part).count), total(lambda part: of(part).size)
        return Offenders(count, size, first, total(lambda part: of(part).undetermined))

    code_size = total(lambda part: part.code_size)
    culprits = [culprit for part in parts for culprit in part.culprits]
    quirks: Counter[Quirk] = Counter()
    toolchains: Counter[Toolchain] = Counter()
    for part in parts:
        quirks[part.quirk] += part.lacking.count
        toolchains[part.toolchain] += part.code_size
    tally = VerdictCounts(
        keeps=total(lambda part: part.tally.keeps),
        skips=total(lambda part: part.tally.skips),
        breaks=total(lambda part: part.tally.breaks),
        leaf=total(lambda part: part.tally.leaf),
        unknown=total(lambda part: part.tally.unknown),
        longest_run=max((part.tally.longest_run for part in parts), default=0),
        judged_percent=mean(lambda part: part.tally.judged_percent),
        escaped=total(lambda part: part.tally.escaped),
        has_walker=all(part.tally.has_walker for part in parts),
    )
    judged = chain_of(tally, Thresholds()) not in (Chain.UNKNOWN, Chain.NOT_APPLICABLE)
    return CodeFacts(
        tally,
        code_size=code_size,
        table_size=total(lambda part: part.table_size),
        covered_percent=mean(lambda part: part.covered_percent or 0) if code_size else None,
        reason="" if judged else _unjudged(parts),
        toolchain=max(toolchains, key=toolchains.__getitem__, default=Toolchain.C),
        lacking=joined(lambda part: part.lacking),
        assembly=joined(lambda part: part.assembly),
        gaps=joined(lambda part: part.gaps),
        leaves=joined(lambda part: part.leaves),
        escaped_leaves=joined(lambda part: part.escaped_leaves),
        inward_size=total(lambda part: part.inward_size),
        has_rust=any(part.has_rust for part in parts),
        quirk=_main_quirk(+quirks),
        culprits=_worst(culprits, tally),
        culprit_count=len(culprits),
        debug_frame=any(part.debug_frame for part in parts),
        sframe_version=next((part.sframe_version for part in parts if part.sframe_version is not None), None),
    )
