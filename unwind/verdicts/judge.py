"""Judges all the functions of an ELF file, and adds up their verdicts."""

# Hot: compiled by mypyc.

import gc
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Final

from unwind_audit.unwind import architecture
from unwind_audit.unwind.architecture import ChainKind
from unwind_audit.unwind.elf.dwarf.units import SourceMap, source_map
from unwind_audit.unwind.elf.file import ET_REL, Elf
from unwind_audit.unwind.tables.cfi import FrameTable
from unwind_audit.unwind.verdicts.call_states import CallStates
from unwind_audit.unwind.verdicts.carver import UNCLAIMED
from unwind_audit.unwind.verdicts.chain import Chain, Thresholds, VerdictCounts, chain_of
from unwind_audit.unwind.verdicts.compiled import frames_are_forced, is_unoptimised, mark_escaped
from unwind_audit.unwind.verdicts.finder import Finder
from unwind_audit.unwind.verdicts.function import Function, Origin, Verdict
from unwind_audit.unwind.verdicts.image import Image
from unwind_audit.unwind.verdicts.isa import Isa, isa_of
from unwind_audit.unwind.verdicts.origins import CallTargets, Origins
from unwind_audit.unwind.verdicts.source_files import SourceFile, source_files
from unwind_audit.unwind.verdicts.support_routines import mark_support_routines
from unwind_audit.unwind.verdicts.toolchain import Toolchain, toolchains_of

_FEW_CALLERS: Final = 32  # So many that break the chain may all be libgcc's.
_SCRAP: Final = 16  # Bytes. Assembly leaves as much outside its CFI on purpose, as glibc's clone does.


class Judgement:
    """Holds the verdicts of one file. No size counts padding or the toolchain's code."""

    def __init__(self, functions: list[Function], isa: Isa | None) -> None:
        self.functions = functions  # In address order. They do not overlap.
        self.isa = isa
        self.tally = VerdictCounts()
        self.toolchains: tuple[Toolchain, ...] = (Toolchain.C,)  # The main one first.
        self.reason = ""  # Why the chain is `unknown` or `not-applicable`.
        self.code_size = 0
        self.covered_bytes = 0  # By .eh_frame or .ARM.exidx.
        self.go_size = 0  # By .gopclntab.
        self.inward_size = 0  # Of the rest, what is assembly or calls as little compiled code.
        self.gaps: list[Function] = []  # Functions that none of these tables describes.
        self.source_files: list[SourceFile] = []  # Those with functions at fault, unless it is plainly `off`.
        self._starts: list[int] = []
        self._call_states: CallStates | None = None

    @property
    def toolchain(self) -> Toolchain:
        return self.toolchains[0]

    def function_at(self, vaddr: int) -> Function | None:
        if not self._starts:
            self._starts = [function.start for function in self.functions]
        index = bisect_right(self._starts, vaddr) - 1
        return self.functions[index] if index >= 0 and vaddr < self.functions[index].end else None

    def verdict_at(self, vaddr: int, is_pc: bool) -> Verdict:
        """Returns the verdict of the call that returns to `vaddr`, or for a pc, of a call made from there."""
        function = self.function_at(vaddr if is_pc else vaddr - 1)
        if function is None or self.isa is None:
            return Verdict.UNKNOWN
        if self._call_states is None:
            self._call_states = CallStates(self.isa)
        return self._call_states.verdict_at(function, vaddr, is_pc)


@contextmanager
def without_collection() -> Iterator[None]:
    """Pauses the garbage collector. Functions form no cycles, and its passes over them would add a tenth."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def judge(elf: Elf, debug: Elf | None = None) -> Judgement:
    """Judges the file. `debug` is the file's separate debug file."""
    with source_map(debug or elf, None) as sources:
        return judge_with(elf, debug, sources)


def judge_with(elf: Elf, debug: Elf | None, sources: SourceMap | None) -> Judgement:
    """Judges the file, for a caller that has its DWARF open already."""
    arch = architecture.of_elf(elf)
    image = Image(elf)
    isa = isa_of(image)
    finder = Finder(image, isa, debug, sources.assembly() if sources is not None else [])
    toolchains = toolchains_of(elf, debug)
    if isa is not None:
        isa.cfi_omits_fp = toolchains[0].has_own_backend
    with without_collection():
        finder.find()
    judgement = Judgement(finder.functions, isa)
    judgement.toolchains = (Toolchain.GO,) if finder.is_go else toolchains
    if sources is not None and _is_zig(finder.functions, sources):
        judgement.toolchains = (Toolchain.ZIG,)
    if isa is not None:
        _decide_origins(judgement, isa, finder, debug, sources)
    _measure(judgement)
    has_walker = arch is None or arch.chain_kind is not ChainKind.NONE
    main_crate_lacks = judgement.toolchain is Toolchain.RUST and _main_crate_lacks(
        finder.functions, finder.startup.last
    )
    judgement.tally = _tally(judgement, has_walker, main_crate_lacks)
    is_off = chain_of(judgement.tally, Thresholds()) is Chain.OFF
    if arch is not None and (not is_off or sources is not None or elf.type == ET_REL):
        judgement.source_files = source_files(finder.functions, elf, debug, sources, arch)
        escaped = sum([len(file.escaped) for file in judgement.source_files])
        judgement.tally = replace(judgement.tally, escaped=escaped)
    if isa is not None and chain_of(judgement.tally, Thresholds()) is Chain.PARTIAL:
        forced = judgement.tally.lacking > 0 and frames_are_forced(isa, finder.functions)
        judgement.tally = replace(judgement.tally, frames_forced=forced)
    if isa is not None and is_off:
        judgement.tally = replace(judgement.tally, unoptimised=is_unoptimised(isa, finder.functions))
    if isa is None:
        name = architecture.machine_name(elf)
        unjudged = (
            f"code for {name} cannot be judged"
            if has_walker
            else f"the kernel has no stack walker for {name}"
        )
        judgement.reason = unjudged
        for function in finder.functions:
            function.reason = unjudged
    else:
        judgement.reason = _reason(judgement)
    return judgement


def _is_zig(functions: list[Function], sources: SourceMap) -> bool:
    """Says whether zig compiled the middle function of the file. Only its DWARF names that compiler."""
    unit = sources.unit_at(functions[len(functions) // 2].start) if functions else None
    return unit is not None and unit.producer.startswith("zig ")


def _decide_origins(
    judgement: Judgement, isa: Isa, finder: Finder, debug: Elf | None, sources: SourceMap | None
) -> None:
    """Decides for each function at fault whether a flag of the package could repair it."""
    functions, elf = judgement.functions, isa.image.elf
    arch = architecture.of_elf(elf)
    targets = CallTargets(isa, functions, finder.callees)
    framed_leaves = finder.classifier.framed_leaves if finder.classifier is not None else 0
    looks_closely = elf.type == ET_REL or _may_have_had_the_flag(functions)
    if looks_closely:
        mark_support_routines(isa, functions, targets, debug, sources)
        _read_frame_styles(isa, functions, finder.eh_frame)
    if judgement.toolchain.has_own_backend:
        _forget_shapes(functions)
    else:
        origins = Origins(isa, functions, targets, sources)
        origins.decide(arch is not None and arch.go_keeps, framed_leaves)
        judgement.inward_size = origins.inward_size
    if looks_closely:
        # Rust's prebuilt library gives its leaves no frame, and rustc writes shims that ignore the flag.
        by_style = not judgement.toolchain.has_own_backend and Toolchain.RUST not in judgement.toolchains
        mark_escaped(isa, targets, functions, by_style, framed_leaves)


def _may_have_had_the_flag(functions: list[Function]) -> bool:
    """Says whether the origins of single functions could change the binary's chain."""
    keeping = lacking = 0
    for function in functions:
        if function.is_counted:
            keeping += 1 if function.verdict is Verdict.KEEPS else 0
            lacking += 1 if function.lacks else 0
    return keeping > 0 and lacking < _FEW_CALLERS + 3 * keeping


def _read_frame_styles(isa: Isa, functions: list[Function], table: FrameTable | None) -> None:
    for function in functions:
        if table is not None and function.at_fault and function.is_counted and function.parent is None:
            fde = table.fde_at(function.start)
            if fde is not None:
                isa.image.load(function.start, function.end)
                function.frame_style = isa.frame_style(function, table.cursor(fde))


def _forget_shapes(functions: list[Function]) -> None:
    for function in functions:
        if function.origin is Origin.COMPILED:
            function.origin_reason = ""


def _measure(judgement: Judgement) -> None:
    for function in judgement.functions:
        if function.origin is Origin.TOOLCHAIN:
            continue
        judgement.code_size += function.size
        if function.in_table:
            judgement.covered_bytes += function.size
        elif function.is_go:
            judgement.go_size += function.size
        elif function.reason != UNCLAIMED and (
            function.vouched or function.size > _SCRAP or function.call_site
        ):
            judgement.gaps.append(function)


def _tally(judgement: Judgement, has_walker: bool, main_crate_lacks: bool) -> VerdictCounts:
    keeps = skips = breaks = leaf = unknown = unjudged_size = run = longest_run = escaped = 0
    for function in judgement.functions:
        verdict = function.verdict
        if not function.is_counted:
            continue
        escaped += 1 if function.shows_compiler else 0
        if verdict is Verdict.LEAF:
            leaf += 1
        elif verdict is Verdict.KEEPS:
            keeps += 1
            run = 0
        elif verdict is Verdict.UNKNOWN:
            unknown += 1
            unjudged_size += function.size
        else:
            skips += 1 if verdict is Verdict.SKIPS else 0
            breaks += 1 if verdict is Verdict.BREAKS else 0
            run += 1
            longest_run = max(longest_run, run)
    judged = 100 - 100 * unjudged_size / judgement.code_size if judgement.code_size else 100.0
    return VerdictCounts(
        keeps, skips, breaks, leaf, unknown, longest_run, judged, has_walker, main_crate_lacks, escaped
    )


def _main_crate_lacks(functions: list[Function], crt_end: int) -> bool:
    """Says whether the program's own crate breaks the chain.

    rustc links the crate that it is building first, right after the crt files.
    """
    for function in functions:
        if function.start > crt_end and function.origin is Origin.COMPILED:
            if function.verdict is Verdict.KEEPS:
                return False
            if function.lacks:
                return True
    return False


def _reason(judgement: Judgement) -> str:
    chain = chain_of(judgement.tally, Thresholds())
    if chain is Chain.UNKNOWN:
        return f"only {int(judgement.tally.judged_percent)}% of the code could be judged"
    if chain is Chain.NOT_APPLICABLE:
        return "no compiled function makes a call" if judgement.code_size else "it has no code of its own"
    return ""
