"""Advice on what spoils the kernel's chains."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from unwind_audit.auditor.replay.advice.symptoms import MOST, Symptoms, by_code
from unwind_audit.auditor.replay.code import Code
from unwind_audit.auditor.replay.measured import ObstacleSite, commonest, ranked
from unwind_audit.reports.model.recording import Advice
from unwind_audit.rules.causes import catalogue
from unwind_audit.rules.causes.catalogue import CAUSES, Cause
from unwind_audit.unwind.architecture import named
from unwind_audit.unwind.blame.outcome import Obstacle
from unwind_audit.unwind.verdicts.toolchain import Toolchain

_DEEP_ENOUGH = 1024
_DEEPEST = 8000  # The entries that fit in one record.
# What completes "the kernel's chain ", and what can be done.
_BY_DESIGN = {
    Obstacle.LEAF: (
        "lacks the outermost frame, which is lost in {}: a leaf, a prologue or a stub has no usable frame",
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


def of_chains(evidence: Symptoms) -> Iterator[Advice]:
    yield from _flags(evidence)
    yield from _assembly(evidence)
    yield from _depth(evidence)
    for cause, (what, fix) in _BY_DESIGN.items():
        spots = evidence.obstacles(cause)
        if evidence.exceeds(spots.total()):
            what = f"the kernel's chain {what.format(evidence.named(by_code(spots)))}"
            yield evidence.advice("call-graph", cause, spots.total(), what, fix, _way_round(evidence, spots))


def _flags(evidence: Symptoms) -> Iterator[Advice]:
    """Yields one cause and one fix for each library that costs a noticeable share of the stacks."""
    figures = evidence.figures
    if not evidence.exceeds(figures.blamed.total()):
        return
    libraries: dict[str, Counter[Code]] = defaultdict(Counter)
    for code, amount in ranked(figures.culprits):
        libraries[code.path][code] = amount
    amounts = {}
    for path, codes in libraries.items():
        sources = {code.source for code in codes}
        in_sources = sum(amount for names, amount in figures.blamed.items() if names & sources)
        amounts[path] = min(in_sources, codes.total())
    for rank, (path, amount) in enumerate(ranked(amounts)):
        if not rank or evidence.exceeds(amount):
            codes = libraries[path]
            (cause, toolchain), _ = max(_by_cause(codes).items(), key=lambda each: each[1].total())
            what = f"the kernel's chain loses frames in {evidence.named(codes, culprits=True)}: {cause.title}"
            lead_on = sum(amount for code, amount in codes.items() if code.has_table) > MOST * codes.total()
            fixes = (_fix(cause, toolchain, codes), evidence.dumps_instead(lead_on))
            yield replace(evidence.advice("frame-pointers", cause.id, amount, what, *fixes), module=path)


def _assembly(evidence: Symptoms) -> Iterator[Advice]:
    spots = evidence.obstacles(Obstacle.ASSEMBLY)
    if not evidence.exceeds(spots.total()):
        return
    for (cause, toolchain), codes in _by_cause(by_code(spots)).items():
        if cause.repaired_by_rebuild:  # Where the ABI demands the chain, no compiler leaves it out.
            cause = catalogue.ASSEMBLY
        if codes.total() > MOST * spots.total() or evidence.exceeds(codes.total()):
            own = Counter({spot: amount for spot, amount in spots.items() if spot.code in codes})
            what = f"the kernel's chain loses frames in {evidence.named(codes)}: {cause.title}"
            fixes = (_fix(cause, toolchain, codes), _portable(codes), _way_round(evidence, own))
            yield evidence.advice("frame-pointers", cause.id, codes.total(), what, *fixes)


def _depth(evidence: Symptoms) -> Iterator[Advice]:
    amount = evidence.obstacles(Obstacle.DEPTH_LIMIT).total()
    if evidence.exceeds(amount):
        limit = max(evidence.tally.depth_limits)
        wanted = min(max(4 * limit, _DEEP_ENOUGH), _DEEPEST)
        yield evidence.advice(
            "call-graph",
            Obstacle.DEPTH_LIMIT,
            amount,
            f"the stack is deeper than the kernel's limit of {limit:,} entries for a chain",
            f"Run `sudo sysctl kernel.perf_event_max_stack={wanted}`, and record with `perf record -g`.",
        )


def _by_cause(amounts: Mapping[Code, int]) -> dict[tuple[Cause, Toolchain], Counter[Code]]:
    groups: dict[tuple[Cause, Toolchain], Counter[Code]] = defaultdict(Counter)
    for code, amount in ranked(amounts):
        groups[CAUSES.get(code.cause, catalogue.UNDETERMINED), code.toolchain][code] = amount
    return groups


def _fix(cause: Cause, toolchain: Toolchain, codes: Counter[Code]) -> str:
    arch = named((commonest(codes) or Code()).arch)
    return cause.fix_for(arch, toolchain) if arch else "Run `unwind-audit inspect` on the file to see why."


def _portable(codes: Counter[Code]) -> str:
    is_openssl = (commonest(codes) or Code()).module.startswith("libcrypto.so")
    return "OpenSSL builds its C version, which is slower, after `./Configure no-asm`." if is_openssl else ""


def _way_round(evidence: Symptoms, spots: Counter[ObstacleSite]) -> str:
    passed = sum(amount for spot, amount in spots.items() if spot.dump_leads_on)
    return evidence.dumps_instead(not evidence.exceeds(spots.total() - passed) and passed > 0)
