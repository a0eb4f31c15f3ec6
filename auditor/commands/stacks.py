"""Describes single samples for `stacks`."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Literal

from unwind_audit.auditor.replay.code import frame_name
from unwind_audit.auditor.replay.inlined import InlinedCalls
from unwind_audit.reports.model.stacks import (
    CUT,
    INLINED,
    ExportedSample,
    ListedSample,
    SampleHeader,
    StackFrame,
    Walk,
)
from unwind_audit.unwind.blame.best_chain import BestChains
from unwind_audit.unwind.blame.chains import SampleStacks
from unwind_audit.unwind.blame.judgement import SampleJudgement
from unwind_audit.unwind.blame.outcome import TITLES
from unwind_audit.unwind.perf.recording import KERNEL_PID, NameCode
from unwind_audit.unwind.perf.sample import Sample, kernel_addresses
from unwind_audit.unwind.walks.sites import Site

ChainName = Literal["reference", "kernel", "best"]


def listed_sample(chains: SampleStacks, named: bool) -> ListedSample:
    """Returns all of a sample's chains. Without `named`, frames are bare addresses and no symbol is read."""

    def walk(chain: list[int], stop: str = "") -> Walk:
        return Walk(list(map(_frame, chains.sites(chain)) if named else map(StackFrame, chain)), stop)

    judgement, replay, reference = chains.judge(), chains.replay, None
    if chains.reference:
        sites = enumerate(chains.reference.sites)
        frames = [_marked(site, n, judgement) if named else StackFrame(site.address) for n, site in sites]
        reference = Walk(frames, chains.reference.stop)
    cause = judgement.obstacle or (None if judgement.blockers else judgement.inexact_because)
    return ListedSample(
        _task(chains.sample),
        recorded=None if chains.recorded is None else walk(chains.recorded),
        replayed=walk(replay.chain, replay.stop) if replay else None,
        reference=reference,
        outcome=judgement.outcome,
        blame=sorted({site.module.identity.source for site in judgement.blockers if site.module}),
        cause=cause,
        cause_title=TITLES[cause] if cause else "",
        inferred=chains.basis == "inferred",
    )


def exported_samples(
    samples: Iterable[SampleStacks],
    which: ChainName,
    inlined: InlinedCalls | None,
    name_kernel: NameCode | None = None,
) -> Iterator[ExportedSample]:
    """Yields one chain of each sample. Kernel frames are included only if `name_kernel` can name them."""
    best = BestChains()
    for chains in samples:
        sample, is_cut = chains.sample, False
        if which == "kernel":
            sites = chains.sites(chains.kernel_chain())
        elif which == "reference":
            sites = chains.reference.sites if chains.reference else []
        else:
            sites, is_cut = best.of(chains)
        frames = [_kernel_frame(at, name_kernel) for at in kernel_addresses(sample)] if name_kernel else []
        for site in sites:
            frames += _with_inlined(site, inlined.at(site) if inlined else ())
        yield ExportedSample(_task(sample), [*frames, CUT] if is_cut else frames)


def _task(sample: Sample) -> SampleHeader:
    return SampleHeader(sample.comm, sample.pid, sample.tid, sample.time, sample.event, sample.period)


@lru_cache(maxsize=1 << 16)
def _frame(site: Site) -> StackFrame:
    return StackFrame(site.address, frame_name(site), site.mapping.path if site.mapping else "")


@lru_cache(maxsize=1 << 16)
def _with_inlined(site: Site, names: tuple[str, ...]) -> tuple[StackFrame, ...]:
    frame = _frame(site)
    return (*(frame._replace(name=name, marks=(INLINED,)) for name in names), frame)


@lru_cache(maxsize=1 << 16)
def _kernel_frame(address: int, name_code: NameCode) -> StackFrame:
    return StackFrame(address, name_code(KERNEL_PID, address) or "[unknown]", "[kernel.kallsyms]")


def _marked(site: Site, index: int, judgement: SampleJudgement) -> StackFrame:
    marks = {
        "lost": bool(judgement.lost >> index & 1),
        "lacks the flag": site in judgement.blockers,
        "stepped by reading code": site.from_code,
    }
    return _frame(site)._replace(marks=tuple(mark for mark, applies in marks.items() if applies))
