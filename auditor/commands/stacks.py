"""The chains of single samples as text, JSON lines or folded stacks."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

from unwind_audit.auditor.replay.describe import frame_name, module_name
from unwind_audit.text import printable
from unwind_audit.unwind.blame.chains import SampleStacks
from unwind_audit.unwind.blame.judgement import SampleJudgement
from unwind_audit.unwind.blame.outcome import TITLES
from unwind_audit.unwind.walks.sites import Site


def jsonl(chains: SampleStacks) -> str:
    sample, replay, reference, judgement = chains.sample, chains.replay, chains.reference, chains.judge()
    cause = judgement.obstacle or judgement.inexact_because
    line = {
        "pid": sample.pid,
        "tid": sample.tid,
        "time": sample.time,
        "recorded": None if chains.recorded is None else list(map(hex, chains.recorded)),
        "replayed": replay and list(map(hex, replay.chain)),
        "replayed_stop": replay and replay.stop,
        "reference": reference and [hex(site.address) for site in reference.sites],
        "reference_stop": reference and reference.stop,
        "outcome": judgement.outcome,
        "blame": _blamed(judgement),
        "cause": None if judgement.blockers and not judgement.obstacle else cause,
    }
    return json.dumps(line) + "\n"


def text(chains: SampleStacks) -> str:
    sample, judgement = chains.sample, chains.judge()
    task = f"{sample.comm or 'task'} {sample.pid}/{sample.tid}"
    lines = [f"{task} at {sample.time / 1e9:.6f}: {_verdict(chains, judgement)}"]
    if chains.recorded:
        lines += ["  recorded", *map(_frame, chains.sites(chains.recorded))]
    if chains.replay and chains.replay.chain == chains.recorded:
        lines.append("  replayed: the same")
    elif chains.replay:
        lines += [f"  replayed, to {chains.replay.stop}", *map(_frame, chains.sites(chains.replay.chain))]
    if chains.reference:
        lines.append(f"  reference, to {chains.reference.stop}")
        for index, site in enumerate(chains.reference.sites):
            marks = {
                "lost": index in judgement.lost,
                "lacks the flag": site in judgement.blockers,
                "stepped by reading code": site.from_code,
            }
            said = ", ".join(mark for mark, applies in marks.items() if applies)
            lines.append(_frame(site) + (f"  <- {said}" if said else ""))
    return "\n".join(map(printable, lines)) + "\n\n"


def folded(samples: Iterable[SampleStacks], which: str | None) -> Iterator[str]:
    counts: Counter[str] = Counter()
    for chains in samples:
        if which == "kernel" or (which is None and chains.reference is None):
            sites = chains.sites(chains.kernel_chain())
        else:
            sites = chains.reference.sites if chains.reference else []
        names = [chains.sample.comm or "task", *map(_name, reversed(sites))]
        counts[";".join(name.replace(";", ":") for name in names)] += 1
    return (f"{printable(stack)} {count}\n" for stack, count in sorted(counts.items()))


def _blamed(judgement: SampleJudgement) -> list[str]:
    return sorted({site.module.identity.source for site in judgement.blockers if site.module})


def _verdict(chains: SampleStacks, judgement: SampleJudgement) -> str:
    reasons = [f"{', '.join(names)} built without the flag"] if (names := _blamed(judgement)) else []
    if cause := judgement.obstacle or (None if reasons else judgement.inexact_because):
        reasons.append(TITLES[cause])
    if chains.basis == "inferred":
        reasons.append("inferred")
    return judgement.outcome + (f" ({'; '.join(reasons)})" if reasons else "")


_name = lru_cache(maxsize=1 << 16)(frame_name)


def _frame(site: Site) -> str:
    return f"    {site.address:16x}  {_name(site)}" + (f" ({module_name(site)})" if site.mapping else "")
