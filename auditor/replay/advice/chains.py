"""Gives advice on what breaks the kernel's chains."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from unwind_audit.auditor.replay.advice.generated import LUAJIT_FIX
from unwind_audit.auditor.replay.advice.symptoms import MOST, SERIOUS, Symptoms, by_code
from unwind_audit.auditor.replay.code import Code
from unwind_audit.auditor.replay.measured import commonest, ranked
from unwind_audit.reports.model.recording import Advice
from unwind_audit.rules.causes import catalogue
from unwind_audit.rules.causes.catalogue import CAUSES, Cause
from unwind_audit.unwind.architecture import named
from unwind_audit.unwind.blame.outcome import Obstacle
from unwind_audit.unwind.verdicts.toolchain import Toolchain
from unwind_audit.unwind.walks.runtimes import Runtime, runtime_in

_DEEP_ENOUGH = 1024
_DEEPEST = 8000  # The entries that fit in one record.
# What completes "the kernel's chain ", and what can be done.
_BY_DESIGN = {
    Obstacle.LEAF: (
        "loses its outermost frame in {}, because a leaf, a prologue or a stub has no usable frame",
        "No flag is sure to give such code a frame.",
    ),
    Obstacle.SIGNAL: (
        "loses frames at the signal frame under {}",
        "The kernel's walker does not follow it, and no flag changes that.",
    ),
    Obstacle.VDSO: (
        "loses frames in {}, which is the kernel's own code",
        "Only a kernel whose vDSO keeps its frames repairs that.",
    ),
    Obstacle.UNEXPLAINED: (
        "ends in {} for no reason that its code shows",
        "The fault lies with a caller that the chain does not show, or the stack was swapped out.",
    ),
}


def of_chains(symptoms: Symptoms) -> Iterator[Advice]:
    yield from _flags(symptoms)
    yield from _assembly(symptoms)
    yield from _depth(symptoms)
    yield from _missing_parents(symptoms)
    for cause, (what, fix) in _BY_DESIGN.items():
        sites = symptoms.obstacles(cause)
        if symptoms.exceeds(sites.total()):
            what = f"the kernel's chain {what.format(symptoms.named(by_code(sites)))}"
            yield symptoms.advice("call-graph", cause, sites.total(), what, fix)


def _flags(symptoms: Symptoms) -> Iterator[Advice]:
    """Yields one cause and one fix for each library that costs, or may cost, a noticeable share of stacks."""
    figures = symptoms.figures
    if not symptoms.exceeds(figures.blamed.total() + figures.suspected.total()):
        return
    culprits, suspects = _by_library(figures.culprits), _by_library(figures.suspects)
    known = _samples(culprits, figures.blamed)
    for rank, (path, amount) in enumerate(ranked(known + _samples(suspects, figures.suspected))):
        if rank and not symptoms.exceeds(amount):
            break
        codes = culprits[path] + suspects[path]
        if known[path] > MOST * amount:
            verb, amount, codes = "loses", known[path], culprits[path]
        else:
            verb = "may lose"
        (cause, toolchain), _ = max(_by_cause(codes).items(), key=lambda each: each[1].total())
        what = f"the kernel's chain {verb} frames in {symptoms.named(codes, culprits=True)}"
        advice = _with_cause(symptoms, amount, what, cause, toolchain, codes)
        yield advice if advice.cause == catalogue.ASSEMBLY.id else replace(advice, module=path)


def _samples(
    libraries: Mapping[str, Counter[Code]], by_sources: Mapping[frozenset[str], int]
) -> Counter[str]:
    """Returns the amount for each library. One sample can count under several of its functions."""
    amounts: Counter[str] = Counter()
    for path, codes in libraries.items():
        sources = {code.source for code in codes}
        amounts[path] = min(codes.total(), sum(n for names, n in by_sources.items() if names & sources))
    return amounts


def _assembly(symptoms: Symptoms) -> Iterator[Advice]:
    amounts = by_code(symptoms.obstacles(Obstacle.ASSEMBLY))
    for library in _by_library(amounts).values() if symptoms.exceeds(amounts.total()) else ():
        (cause, toolchain), _ = max(_by_cause(library).items(), key=lambda each: each[1].total())
        if cause.repaired_by_rebuild:  # Where the ABI demands the chain, no compiler leaves it out.
            cause = catalogue.ASSEMBLY
        if library.total() > MOST * amounts.total() or symptoms.exceeds(library.total()):
            what = f"the kernel's chain loses frames in {symptoms.named(library)}"
            yield _with_cause(symptoms, library.total(), what, cause, toolchain, library)


def _with_cause(
    symptoms: Symptoms, amount: int, what: str, cause: Cause, toolchain: Toolchain, codes: Counter[Code]
) -> Advice:
    """Returns the advice on these functions of one library, with the audit's fix for their cause."""
    worst = commonest(codes) or Code()
    arch = named(worst.arch)
    fix = cause.fix_for(arch, toolchain) if arch else "Run `unwind-audit inspect` on the file to see why."
    if runtime_in(worst.module) is Runtime.LUAJIT:  # Every stack passes through its interpreter.
        what += ": LuaJIT's interpreter is assembly that keeps data in the frame register"
        return symptoms.advice("frame-pointers", catalogue.ASSEMBLY.id, amount, what, LUAJIT_FIX)
    return symptoms.advice("frame-pointers", cause.id, amount, f"{what}: {cause.title}", fix)


def _missing_parents(symptoms: Symptoms) -> Iterator[Advice]:
    """Explains why a flame graph of sound chains draws a function under its grandparent."""
    codes = symptoms.figures.parentless
    if not symptoms.has_dumps and symptoms.exceeds(codes.total(), SERIOUS):
        names = symptoms.named(codes)
        what = f"the running function has no frame, so a flame graph leaves out its parent: {names}"
        fix = "No flag is sure to help, since GCC gives no frame to a leaf that needs no stack."
        yield symptoms.advice("call-graph", Obstacle.LEAF, codes.total(), what, fix)


def _depth(symptoms: Symptoms) -> Iterator[Advice]:
    amount = symptoms.obstacles(Obstacle.DEPTH_LIMIT).total()
    if symptoms.exceeds(amount):
        limit = max(symptoms.tally.depth_limits)
        wanted = min(max(4 * limit, _DEEP_ENOUGH), _DEEPEST)
        what = f"the stack is deeper than the kernel's limit of {limit:,} entries for a chain"
        fix = (
            f"Raise the limit, and record again with {symptoms.record_chains()}:\n"
            f"`sudo sysctl kernel.perf_event_max_stack={wanted}`"
        )
        fix = fix if wanted > limit else "No longer chain fits in a sample, so these stacks stay cut."
        yield symptoms.advice("call-graph", Obstacle.DEPTH_LIMIT, amount, what, fix)


def _by_cause(amounts: Mapping[Code, int]) -> dict[tuple[Cause, Toolchain], Counter[Code]]:
    groups: dict[tuple[Cause, Toolchain], Counter[Code]] = defaultdict(Counter)
    for code, amount in ranked(amounts):
        groups[CAUSES.get(code.cause, catalogue.UNDETERMINED), code.toolchain][code] = amount
    return groups


def _by_library(amounts: Mapping[Code, int]) -> defaultdict[str, Counter[Code]]:
    libraries = defaultdict[str, Counter[Code]](Counter)
    for code, amount in ranked(amounts):
        libraries[code.path][code] = amount
    return libraries
