"""Lists the functions of the ELF files in some inputs, each with its name, verdict and evidence."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from itertools import chain

from unwind_audit.auditor.commands.debug_files import DebugFiles
from unwind_audit.auditor.inputs import triage
from unwind_audit.auditor.inputs.archives import ar
from unwind_audit.auditor.inputs.archives.formats import ARCHIVE_KINDS
from unwind_audit.auditor.inputs.refs import Kind, Problems, Ref, Selection
from unwind_audit.auditor.scan.reading import elf_members
from unwind_audit.auditor.sources.local import walk
from unwind_audit.errors import MalformedInput
from unwind_audit.frozen import frozen
from unwind_audit.reports.model import inspection as model
from unwind_audit.reports.model.inspection import CfiCounts, CfiMismatch, InspectedFile, InspectedFunction
from unwind_audit.reports.model.result import Verdicts
from unwind_audit.unwind.architecture import machine_name
from unwind_audit.unwind.elf.blob import Blob
from unwind_audit.unwind.elf.dwarf.lines import LineFinder
from unwind_audit.unwind.elf.dwarf.sections import DebugSections
from unwind_audit.unwind.elf.file import MAGIC, Elf
from unwind_audit.unwind.elf.symbols import demangled, read_symbols
from unwind_audit.unwind.verdicts.chain import Thresholds, chain_of
from unwind_audit.unwind.verdicts.evidence import EvidenceFinder, VerdictEvidence
from unwind_audit.unwind.verdicts.function import Function
from unwind_audit.unwind.verdicts.judge import judge
from unwind_audit.unwind.verify.mismatch import Mismatch
from unwind_audit.unwind.verify.verifier import Verification, verifier_of


class InspectedCfi:
    def __init__(self, elf: Elf) -> None:
        self._verifier = verifier_of(elf)
        found = self._verifier.verify_all() if self._verifier else Verification()
        self._starts = {fde.start for fde in found.wrong + found.brief}
        self.counts = CfiCounts(
            self._verifier is not None, found.fdes, found.followed, len(found.wrong), len(found.brief)
        )

    def mismatches(self, function_start: int) -> tuple[CfiMismatch, ...]:
        if self._verifier is None or function_start not in self._starts:
            return ()
        return tuple(map(_shown_mismatch, self._verifier.mismatches(function_start)))


def _shown_mismatch(mismatch: Mismatch) -> CfiMismatch:
    return CfiMismatch(
        vaddr=mismatch.vaddr,
        subject=mismatch.subject,
        reach=mismatch.reach,
        instructions=mismatch.instructions,
        row=mismatch.row,
        summary=mismatch.summary,
    )


@frozen
class Query:
    """Says which functions to show. With no pattern and no address, it selects all of them."""

    patterns: tuple[str, ...] = ()
    addresses: tuple[int, ...] = ()
    verdicts: tuple[str, ...] = ()
    evidence: bool = False
    verify_cfi: bool = False

    def selects(self, function: Function, symbol: str) -> bool:
        if self.verdicts and function.verdict not in self.verdicts:
            return False
        if any(function.start <= address < function.end for address in self.addresses):
            return True
        if not self.patterns:
            return not self.addresses
        name = demangled(symbol)
        spellings = (symbol, name, name.partition("(")[0])
        return any(text == glob or fnmatchcase(text, glob) for glob in self.patterns for text in spellings)


def inspect(
    paths: Sequence[str], query: Query, debug: Elf | None, problems: Problems
) -> Iterator[InspectedFile]:
    """Yields each ELF file that `paths` name or hold. What cannot be read is added to `problems`."""
    refs = {path: _refs(path, problems) for path in paths}
    debug_files = DebugFiles(chain(*refs.values()), debug)
    without_code = []
    for path in refs:
        known_problems, found = len(problems), False
        for ref in refs[path]:
            for file in _inspect_input(ref, query, debug_files, problems):
                found = True
                yield file
        if refs[path] and not found and len(problems) == known_problems:
            without_code.append(path)
    for path in without_code:
        if not any(map(debug_files.are_in, refs[path])):
            problems.complain(path, "it holds no ELF code")
        elif not debug_files.has_paired:
            problems.complain(path, "a debug file holds no code", "name its binary too")


def _refs(path: str, problems: Problems) -> list[Ref]:
    walked = walk(path, Selection(all_builds=True))
    problems += walked.problems
    refs = [ref for ref in walked.refs if ref.kind in (Kind.ELF, Kind.STATIC_ARCHIVE, *ARCHIVE_KINDS)]
    if refs or walked.problems:
        return refs
    if os.path.isfile(path):  # An audit passes over object files.
        return [Ref(path, Kind.ELF)]
    problems.complain(path, "it holds no ELF code")
    return []


def _inspect_input(
    ref: Ref, query: Query, debug_files: DebugFiles, problems: Problems
) -> Iterator[InspectedFile]:
    package = "" if ref.kind in (Kind.ELF, Kind.STATIC_ARCHIVE) else ref.shown
    with problems.noting(ref.location):
        for path, blob in elf_members(ref):
            with problems.noting(ref.location), _naming(path if package else ""):
                for member, part in _objects(blob):
                    with problems.noting(ref.location), _naming(path if package else "", member):
                        elf = Elf(part)
                        if _is_wanted(elf, path, named=not package and not ref.root):
                            yield _inspect_elf(elf, debug_files.of(elf), query, path, package, member)


def _objects(blob: Blob) -> Iterator[tuple[str, Blob]]:
    if blob.read(0, min(blob.size, len(ar.MAGIC))) != ar.MAGIC:
        yield "", blob
        return
    for name, member in ar.members(blob):
        if member.read(0, min(member.size, len(MAGIC))) == MAGIC:  # Not LLVM bitcode or Rust's metadata.
            yield name, member


def _is_wanted(elf: Elf, path: str, named: bool) -> bool:
    if not (triage.is_debug_file(elf, path) or triage.is_dwz_file(elf)):
        return True
    return named and elf.section(".text") is not None  # An unstripped copy may be named as a debug file is.


@contextmanager
def _naming(*places: str) -> Iterator[None]:
    try:
        yield
    except MalformedInput as error:
        raise MalformedInput(": ".join([*filter(None, places), error.message]), error.hint) from error


def _inspect_elf(
    elf: Elf, debug: Elf | None, query: Query, path: str, package: str, member: str
) -> InspectedFile:
    judgement = judge(elf, debug)
    symbols = read_symbols(elf, debug)
    cfi = InspectedCfi(elf) if query.verify_cfi else None
    entries = []
    with DebugSections(debug if debug and debug.section(".debug_line") else elf) as sections:
        lines = LineFinder(sections)
        finder = EvidenceFinder(judgement.isa, elf, debug, symbols, lines) if query.evidence else None
        for function in judgement.functions:
            symbol = symbols.function_name(function.start)
            if query.selects(function, symbol):
                evidence = finder.evidence(function) if finder else None
                entries.append(_shown(function, symbol, evidence, cfi))
    tally = judgement.tally
    return InspectedFile(
        path=path,
        package=package,
        member=member,
        arch=machine_name(elf),
        chain=chain_of(tally, Thresholds()),
        reason=judgement.reason,
        toolchain=judgement.toolchain,
        counts=Verdicts(
            keeps=tally.keeps, skips=tally.skips, breaks=tally.breaks, leaf=tally.leaf, unknown=tally.unknown
        ),
        functions=entries,
        cfi=cfi.counts if cfi else None,
    )


def _shown(
    function: Function, symbol: str, evidence: VerdictEvidence | None, cfi: InspectedCfi | None
) -> InspectedFunction:
    return InspectedFunction(
        start=function.start,
        size=function.size,
        name=demangled(symbol),
        verdict=function.verdict,
        origin=function.origin,
        origin_reason=function.origin_reason,
        shows_compiler=function.shows_compiler,
        in_table=function.in_table,
        in_go_table=function.is_go,
        quirk=function.quirk,
        reason=function.reason,
        parent=function.parent.start if function.parent else None,
        evidence=_shown_evidence(evidence) if evidence else None,
        cfi_mismatches=cfi.mismatches(function.start) if cfi else None,
    )


def _shown_evidence(evidence: VerdictEvidence) -> model.Evidence:
    steps = tuple(model.Instruction(step.vaddr, step.encoding, step.effect) for step in evidence.instructions)
    source = model.Source(evidence.source.file, evidence.source.line) if evidence.source else None
    return model.Evidence(evidence.summary, evidence.call_site, evidence.row, steps, source)
