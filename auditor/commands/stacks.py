"""The chains of single samples as text, JSON lines or folded stacks."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

from unwind_audit.auditor.replay.describe import frame_name, module_name
from unwind_audit.text import printable
from unwind_audit.unwind.blame.chains import Chains
from unwind_audit.unwind.blame.judgement import Judged
from unwind_audit.unwind.blame.outcome import TITLES
from unwind_audit.unwind.walks.sites import Site


def jsonl(chains: Chains) -> str:
    sample, replay, reference, judged = chains.sample, chains.replay, chains.reference, chains.judge()
    cause = judged.obstacle or judged.blemish
    line = {
        "pid": sample.pid,
        "tid": sample.tid,
        "time": sample.time,
        "recorded": None if chains.recorded is None else list(map(hex, chains.recorded)),
        "replayed": replay and list(map(hex, replay.chain)),
        "replayed_stop": replay and replay.stop,
        "reference": reference and [hex(site.address) for site in reference.sites],
        "reference_stop": reference and reference.stop,
        "outcome": judged.outcome,
        "blame": _blamed(judged),
        "cause": None if judged.blockers and not judged.obstacle else cause,
    }
    return json.dumps(line) + "\n"


def text(chains: Chains) -> str:
    sample, judged = chains.sample, chains.judge()
    task = f"{sample.comm or 'task'} {sample.pid}/{sample.tid}"
    lines = [f"{task} at {sample.time / 1e9:.6f}: {_verdict(chains, judged)}"]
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
                "lost": index in judged.lost,
                "lacks the flag": site in judged.blockers,
                "stepped by reading code": site.from_code,
            }
            said = ", ".join(mark for mark, applies in marks.items() if applies)
            lines.append(_frame(site) + (f"  <- {said}" if said else ""))
    return "\n".join(map(printable, lines)) + "\n\n"


def folded(samples: Iterable[Chains], which: str | None) -> Iterator[str]:
    counts: Counter[str] = Counter()
    for chains in samples:
        if which == "kernel" or (which is None and chains.reference is None):
            sites = chains.sites(chains.kernel_chain())
        else:
            sites = chains.reference.sites if chains.reference else []
        names = [chains.sample.comm or "task", *map(_name, reversed(sites))]
        counts[";".join(name.replace(";", ":") for name in names)] += 1
    return (f"{printable(stack)} {count}\n" for stack, count in sorted(counts.items()))


def _blamed(judged: Judged) -> list[str]:
    return sorted({site.module.identity.source for site in judged.blockers if site.module})


def _verdict(chains: Chains, judged: Judged) -> str:
    reasons = [f"{', '.join(names)} built without the flag"] if (names := _blamed(judged)) else []
    if cause := judged.obstacle or (None if reasons else judged.blemish):
        reasons.append(TITLES[cause])
    if chains.basis == "inferred":
        reasons.append("inferred")
    return judged.outcome + (f" ({'; '.join(reasons)})" if reasons else "")


_name = lru_cache(maxsize=1 << 16)(frame_name)


def _frame(site: Site) -> str:
    return f"    {site.address:16x}  {_name(site)}" + (f" ({module_name(site)})" if site.mapping else "")
