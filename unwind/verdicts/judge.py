"""The verdicts of all the functions of an ELF file, and what they add up to."""

# Hot: compiled by mypyc.

import gc
from bisect import bisect_right
from typing import Final

from unwind_audit.unwind import architecture
from unwind_audit.unwind.architecture import ChainKind
from unwind_audit.unwind.elf.dwarf.units import SourceMap, source_map
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.verdicts.call_states import CallStates
from unwind_audit.unwind.verdicts.carver import UNCLAIMED
from unwind_audit.unwind.verdicts.chain import Chain, Thresholds, VerdictCounts, chain_of
from unwind_audit.unwind.verdicts.finder import Finder
from unwind_audit.unwind.verdicts.function import Function, Origin, Verdict
from unwind_audit.unwind.verdicts.image import Image
from unwind_audit.unwind.verdicts.isa import Isa, isa_of
from unwind_audit.unwind.verdicts.origins import Origins
from unwind_audit.unwind.verdicts.toolchain import Toolchain, toolchains_of

_SCRAP: Final = 16  # Bytes. Assembly leaves as much outside its CFI on purpose, as glibc's clone does.


class Judgement:
    """No size counts padding or the toolchain's code."""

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
        """Of the one call that returns to `vaddr`; for a pc, of a call that was made from there."""
        function = self.function_at(vaddr if is_pc else vaddr - 1)
        if function is None or self.isa is None:
            return Verdict.UNKNOWN
        if self._call_states is None:
            self._call_states = CallStates(self.isa)
        return self._call_states.verdict_at(function, vaddr, is_pc)


def judge(elf: Elf, debug: Elf | None = None) -> Judgement:
    """`debug` is the file's separate debug file."""
    with source_map(debug or elf, None) as sources:
        return judge_with(elf, debug, sources)


def judge_with(elf: Elf, debug: Elf | None, sources: SourceMap | None) -> Judgement:
    """For a caller that has the DWARF open already."""
    arch = architecture.of_elf(elf)
    image = Image(elf)
    isa = isa_of(image)
    finder = Finder(image, isa, debug, sources.assembly() if sources is not None else [])
    collecting = gc.isenabled()
    gc.disable()  # Nothing here is cyclic, and passes over so many new objects would add a tenth to the time.
    try:
        finder.find()
    finally:
        if collecting:
            gc.enable()
    judgement = Judgement(finder.functions, isa)
    judgement.toolchains = (Toolchain.GO,) if finder.is_go else toolchains_of(elf, debug)
    if isa is not None and finder.classifier is not None:
        if judgement.toolchain.has_own_backend:
            _forget_shapes(finder.functions)
        else:
            origins = Origins(isa, finder.functions, finder.callees, sources)
            origins.decide(arch is not None and arch.go_keeps, finder.classifier.framed_leaves)
            judgement.inward_size = origins.inward_size
    _measure(judgement)
    has_walker = arch is None or arch.chain_kind is not ChainKind.NONE
    main_crate_lacks = judgement.toolchain is Toolchain.RUST and _main_crate_lacks(
        finder.functions, finder.startup.last
    )
    judgement.tally = _tally(judgement, has_walker, main_crate_lacks)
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
    keeps = skips = breaks = leaf = unknown = unjudged_size = run = longest_run = 0
    for function in judgement.functions:
        verdict = function.verdict
        if not function.is_counted:
            continue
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
        keeps, skips, breaks, leaf, unknown, longest_run, judged, has_walker, main_crate_lacks
    )


def _main_crate_lacks(functions: list[Function], crt_end: int) -> bool:
    """rustc links the crate that it is building first, right after the crt files."""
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
