"""The verdicts of all the functions of an ELF file, and what they add up to."""

# Hot: compiled by mypyc.

import gc
from bisect import bisect_right
from collections.abc import Sequence
from typing import Final

from unwind_audit.unwind import architecture
from unwind_audit.unwind.architecture import ChainKind
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.verdicts.carver import UNCLAIMED
from unwind_audit.unwind.verdicts.chain import Chain, Tally, Thresholds, chain_of
from unwind_audit.unwind.verdicts.finder import Finder
from unwind_audit.unwind.verdicts.function import Function, Origin, Verdict
from unwind_audit.unwind.verdicts.image import Image
from unwind_audit.unwind.verdicts.isa import Isa
from unwind_audit.unwind.verdicts.toolchain import is_rust

_SCRAP: Final = 16  # Bytes. Assembly leaves as much outside its CFI on purpose, as glibc's clone does.


class Judgement:
    """No size counts padding or the toolchain's code."""

    def __init__(self, functions: list[Function], isa: Isa | None) -> None:
        self.functions = functions  # In address order. They do not overlap.
        self.isa = isa
        self.tally = Tally()
        self.toolchain = ""  # Or "go", or "rust".
        self.reason = ""  # Why the chain is `unknown` or `not-applicable`.
        self.code_size = 0
        self.covered_bytes = 0  # By .eh_frame or .ARM.exidx.
        self.go_size = 0  # By .gopclntab.
        self.gaps: list[Function] = []  # Functions that none of these tables describes.
        self._starts: list[int] = []

    def function_at(self, vaddr: int) -> Function | None:
        if not self._starts:
            self._starts = [function.start for function in self.functions]
        index = bisect_right(self._starts, vaddr) - 1
        return self.functions[index] if index >= 0 and vaddr < self.functions[index].end else None


def judge(elf: Elf, debug: Elf | None = None, assembly: Sequence[tuple[int, int]] = ()) -> Judgement:
    """`assembly` holds the (start, end) addresses of code that is known to be written by hand."""
    arch = architecture.of_elf(elf)
    module = architecture.ability(arch, "code") if arch is not None else None
    image = Image(elf)
    isa: Isa | None = module.isa(image) if module is not None else None
    finder = Finder(image, isa, debug, assembly)
    collecting = gc.isenabled()
    gc.disable()  # Nothing here is cyclic, and passes over so many new objects would add a tenth to the time.
    try:
        finder.find()
    finally:
        if collecting:
            gc.enable()
    judgement = Judgement(finder.functions, isa)
    judgement.toolchain = "go" if finder.is_go else "rust" if is_rust(elf, debug) else ""
    _measure(judgement)
    has_walker = arch is None or arch.chain_kind is not ChainKind.NONE
    main_crate_lacks = judgement.toolchain == "rust" and _main_crate_lacks(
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


def _tally(judgement: Judgement, has_walker: bool, main_crate_lacks: bool) -> Tally:
    keeps = skips = breaks = leaf = unknown = unjudged_size = run = longest_run = 0
    for function in judgement.functions:
        verdict = function.verdict
        if function.origin is not Origin.COMPILED:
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
    return Tally(keeps, skips, breaks, leaf, unknown, longest_run, judged, has_walker, main_crate_lacks)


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
