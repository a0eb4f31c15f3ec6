"""What every format says about a run as a whole: its verdict, scope and gaps."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Build, Package, Result, Run, Unchecked, Waiver
from unwind_audit.text import counted, listed

CHAINS = ("on", "partial", "off", "unknown", "not-applicable")
CHAIN_RULES = ("frame-pointer", "backchain")

NOT_MEASURED = "The effect on real stacks was not measured: no recording was among the inputs."
HOW_TO_MEASURE = (
    "Run `unwind-audit record -- COMMAND` where these packages are installed, "
    "then audit again with `--samples RECORDING`."
)
COST_NOT_MEASURED = "The run-time cost of frame pointers and back chains is not measured here."
WALKABLE = "Binaries that keep the chain"
CHECKS_LEAD = "Binaries under each rule. Waived findings count here too."

METHOD = (
    "Each function is judged from its machine code, never from the flags that a build claims: it keeps a "
    "frame record or back chain that the kernel can follow at every call, or it does not. A binary is `on`, "
    "`partial` or `off` by the share of its calling functions that do.",
    "Each recorded sample is unwound from its stack dump with the binaries' unwind tables. That reference "
    "walk is compared with the chain that the kernel gets by following frame pointers. A stack is sound if "
    "the two are equal, or differ only in ways that no build flag repairs. Inconclusive samples stay in "
    "every denominator.",
    "An estimate counts a sample as repaired only when all the packages that lost frames in it are rebuilt, "
    "so gains do not add. Figures hold for the recorded workload alone, and an estimate never decides the "
    "verdict.",
)

_FAIL_ON = {"error": "errors fail", "warning": "errors and warnings fail", "never": "nothing fails"}


@dataclass(frozen=True, slots=True)
class Headline:
    state: Literal["passed", "failed", "incomplete"]
    sentence: str


def is_replay(result: Result) -> bool:
    """Recordings were judged, and no rule was applied."""
    return bool(result.recordings) and not (result.checks or result.findings)


def unrelated(result: Result, recording: Recording) -> str:
    """A warning, if the recording stands in an audit of packages of which it shows nothing."""
    if is_replay(result) or any(module.package for module in recording.modules):
        return ""
    recorded = {module.build_id for module in recording.modules if module.build_id}
    if any(binary.build_id in recorded for package in result.packages for binary in package.binaries):
        return ""
    return "No stack of this recording is known to pass through the audited packages."


def verdict(result: Result) -> Headline:
    failing = [finding for finding in result.findings if finding.fails]
    sources = owners(result, {finding.source or finding.package for finding in failing})
    noun = "new or worse finding" if result.gate.baseline else "finding"
    failures = (
        f"{counted(len(failing), noun)} in {sources} {'fails' if len(failing) == 1 else 'fail'} the policy."
    )
    if not result.complete:
        rest = failures if failing else "Nothing in the rest fails the policy."
        return Headline(
            "incomplete", f"{_shortfall(result)} {rest if result.checks or failing else ''}".strip()
        )
    if not result.passed:
        return Headline("failed", failures if failing else "The policy is not met.")
    return Headline("passed", _clean_bill(result))


def owners(result: Result, names: Collection[str], adjective: str = "") -> str:
    """`3 source packages`. A loose file stands as its own."""
    files = {package.source or package.name for package in result.packages if package.kind == "file"}
    loose = sum(name in files for name in names)
    counts = {"source package": len(names) - loose, "file": loose}
    return " and ".join(
        counted(count, f"{adjective} {noun}".strip()) for noun, count in counts.items() if count
    )


def _shortfall(result: Result) -> str:
    if not result.problems:
        return "Not everything was audited."
    if not (result.packages or result.recordings):
        return "Nothing was audited."
    return f"{counted(len({problem.input for problem in result.problems}), 'input')} could not be read."


def _clean_bill(result: Result) -> str:
    if result.findings:
        return f"No {'new ' if result.gate.baseline else ''}finding fails the policy."
    if not any(package.binaries for package in result.packages) and not result.checks:
        return "There was no binary to check."
    return "No findings."


def finding_counts(result: Result) -> str:
    """`3 errors, 1 warning, 2 waived`."""
    open_ones = Counter(f.severity for f in result.findings if not f.waived and f.baseline != "known")
    parts = [counted(open_ones[word], word) for word in ("error", "warning", "note") if open_ones[word]]
    if waived := sum(f.waived for f in result.findings):
        parts.append(f"{waived:,} waived")
    if known := sum(f.baseline == "known" and not f.waived for f in result.findings):
        parts.append(f"{known:,} known from the baseline")
    return ", ".join(parts)


def architectures(result: Result) -> list[str]:
    """Those that have code."""
    return sorted({package.arch for package in result.packages if package.binaries} - {""})


def chains(packages: Iterable[Package]) -> dict[str, int]:
    counts = Counter[str](binary.chain for package in packages for binary in package.binaries)
    return {chain: counts[chain] for chain in CHAINS if counts[chain]}


def chains_by_arch(result: Result) -> defaultdict[str, Counter[str]]:
    counts = defaultdict[str, Counter[str]](Counter)
    for package in result.packages:
        for binary in package.binaries:
            counts[binary.arch or package.arch][binary.chain] += 1
    return counts


def walkable(counts: Mapping[str, int]) -> str:
    """`3 of 4`: the binaries that are `on`, of those that could be."""
    relevant = sum(counts.values()) - counts.get("not-applicable", 0)
    return f"{counts.get('on', 0):,} of {relevant:,}" if relevant else "n/a"


def chain_counts(packages: Iterable[Package]) -> str:
    """`3 on, 1 off`."""
    return ", ".join(f"{count:,} {chain}" for chain, count in chains(packages).items())


def scope(result: Result) -> str:
    """`8 binaries in 12 packages on s390x; 1 recording`."""
    packaged = [package for package in result.packages if package.kind != "file"]
    loose = sum(len(package.binaries) for package in result.packages if package.kind == "file")
    parts = []
    if packaged:
        binaries = counted(sum(len(package.binaries) for package in packaged), "binary", "binaries")
        parts.append(f"{binaries} in {counted(len(packaged), 'package')}")
    if loose:
        parts.append(counted(loose, "loose binary", "loose binaries"))
    text = " and ".join(parts)
    if arches := architectures(result):
        text += f" on {listed(arches, 9)}"
    recordings = counted(len(result.recordings), "recording") if result.recordings else ""
    shard = f"shard {result.shard.index} of {result.shard.count}" if result.shard else ""
    return "; ".join(filter(None, (text, recordings, shard))) or "nothing"


def policy(result: Result) -> str:
    gate = result.gate
    text = f"{gate.policy}; {_FAIL_ON[gate.fail_on]}"
    return f"{text} unless known from {gate.baseline}" if gate.baseline and gate.fail_on != "never" else text


@dataclass(frozen=True, slots=True)
class Gap:
    """The rules that one reason kept from being checked."""

    reason: str
    rules: tuple[str, ...]
    arches: tuple[str, ...]
    binaries: int  # Under the rule that missed most.
    examples: tuple[str, ...]


def gaps(result: Result) -> list[Gap]:
    """Widest first."""
    by_reason: dict[str, list[Unchecked]] = {}
    for unchecked in result.unchecked:
        by_reason.setdefault(unchecked.reason, []).append(unchecked)
    return sorted((_gap(reason, group) for reason, group in by_reason.items()), key=lambda gap: -gap.binaries)


def skipped(result: Result) -> list[tuple[str, list[str]]]:
    """Each reason to pass over an ELF file, with the paths; the commonest first."""
    paths: dict[str, list[str]] = {}
    for package in result.packages:
        for each in package.skipped:
            paths.setdefault(each.reason, []).append(each.path)
    return sorted(paths.items(), key=lambda pair: -len(pair[1]))


def _gap(reason: str, group: list[Unchecked]) -> Gap:
    counts: dict[str, Counter[str]] = {}
    for unchecked in group:
        counts.setdefault(unchecked.arch, Counter())[unchecked.rule] += unchecked.count
    return Gap(
        reason,
        tuple(sorted({unchecked.rule for unchecked in group})),
        tuple(sorted(counts)),
        sum(max(by_rule.values()) for by_rule in counts.values()),
        tuple(dict.fromkeys(path for unchecked in group for path in unchecked.examples)),
    )


def missing_builds(result: Result) -> list[Build]:
    """Copr builds that gave no package to audit."""
    return [build for build in result.builds if build.state not in ("succeeded", "forked")]


def waiver_scope(waiver: Waiver) -> str:
    """`frame-pointer for zlib (s390x, /usr/bin/*)`."""
    narrowing = ", ".join(filter(None, (waiver.arch, waiver.path, waiver.function)))
    return f"{waiver.rule} for {waiver.package}" + (f" ({narrowing})" if narrowing else "")


def reach(result: Result) -> str:
    """How many programs are spoiled by a library."""
    checked = result.reach.programs_checked
    lacking = sum(bool(program.lacking) for program in result.reach.programs)
    absent = sum(bool(program.absent) for program in result.reach.programs)
    text = f"Programs that load a library without the flag: {lacking:,} of {checked:,}."
    return f"{text} Programs that load one which is not among the inputs: {absent:,}." if absent else text


def limits(result: Result) -> list[str]:
    """What a reader might assume that this result shows, and it does not."""
    effect = (
        "Other workloads than those recorded may give other figures." if result.recordings else NOT_MEASURED
    )
    off = sorted({c.rule for c in result.checks} - {c.rule for c in result.checks if c.severity != "off"})
    return [
        COST_NOT_MEASURED,
        effect,
        "Code generated at run time is in no package, so no rule sees it.",
        *([f"The policy turns off {listed([f'`{rule}`' for rule in off], 20)}."] if off else []),
    ]


def provenance(run: Run) -> str:
    return f"Audited with unwind-audit {run.version}".strip() + (f" on {run.date}." if run.date else ".")
