"""Holds what every format says about a run as a whole: its scope, its counts and its gaps."""

from collections import Counter
from collections.abc import Mapping

from unwind_audit.frozen import frozen
from unwind_audit.reports.content import projections
from unwind_audit.reports.content.survey import SkippedFiles, Survey
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Build, Result, Run, Unchecked, Waiver
from unwind_audit.text import counted, listed

CHAINS = ("on", "partial", "off", "unknown", "not-applicable")

CHAIN = (
    "A binary keeps the chain if its functions link their stack frames (by frame pointers, or by the back "
    "chain on s390x), so that the kernel can walk through them."
)
SOUND = "A stack is sound if the kernel finds every caller in it, except any that no compiler flag can keep."
PROJECTED = projections.LEAD
ESTIMATED = "An estimated figure is what to expect after a rebuild with the flag, sampling error included."
TERMS = {
    "chain": CHAIN,
    "sound": SOUND,
    "emulated": (
        "Figures marked emulated come from an emulated guest, so shares are of instructions, not of time."
    ),
    "inferred": "An inferred figure comes from a recording without stack dumps, which can hide a lost frame.",
    "projected": PROJECTED,
    "estimated": ESTIMATED,
}

NOT_MEASURED = "The effect on real stacks was not measured: no recording was among the inputs."
HOW_TO_MEASURE = (
    "To measure it in an emulated guest, add `--workload all` or `--run COMMAND`. Or run `unwind-audit "
    "record -- COMMAND` where these packages are installed, and give the recording as `--samples`."
)
COST_NOT_MEASURED = (
    "The run-time cost of the flag was not measured. To count it, audit builds with and without the flag, "
    "both with `--workload`, and compare the results with `diff`."
)
COST_FORECAST = (
    "The cost is a forecast of instructions, not of time. To count it after a rebuild, audit the new builds "
    "with the same workloads and compare the results with `diff`."
)
WALKABLE = "Binaries that keep the chain"
CHECKS_LEAD = "Each cell counts the binaries that a rule applies to."

METHOD = (
    "Each function is judged from its machine code, never from the flags that a build claims to have used. "
    "A function keeps the chain if the kernel can follow its frame at every call that it makes. A binary is "
    "`on` if its compiled code keeps the chain, `off` if it does not, and `partial` if only some of it does.",
    "Each recorded sample holds a copy of the stack, which is unwound with the binaries' unwind tables. That "
    "shows what was really on the stack, and it is compared with what the kernel finds by following the "
    "chain. A sample that cannot be judged still counts in the total, and never as sound.",
    "An estimate counts a stack as repaired only when all the packages that lost frames in it are rebuilt, "
    "so the gains of single packages do not add up. Projections and estimates hold for the named workloads "
    "only, and never decide whether an audit passes.",
)

_FAIL_ON = {"error": "errors fail", "warning": "errors and warnings fail", "never": "nothing fails"}


def is_replay(result: Result) -> bool:
    """Returns whether recordings were judged and no rule was applied."""
    return bool(result.recordings) and not (result.checks or result.findings)


def unrelated(result: Result, recording: Recording) -> str:
    """Returns a warning if the recording shows nothing of the audited packages."""
    if recording.other_builds:
        modules = listed(recording.other_builds, 3)
        return (
            f"This was recorded with other builds of {modules}. For the audited builds, see its projection."
        )
    if is_replay(result) or any(module.package for module in recording.modules):
        return ""
    recorded = {module.build_id for module in recording.modules if module.build_id}
    if any(binary.build_id in recorded for package in result.packages for binary in package.binaries):
        return ""
    return "No stack of this recording is known to pass through the audited packages."


def finding_counts(survey: Survey) -> str:
    """Returns counts such as `3 errors, 1 warning, 2 waived`."""
    severities, standings = survey.severities, survey.standings
    parts = [counted(severities[word], word) for word in ("error", "warning", "note") if severities[word]]
    if standings["waived"]:
        parts.append(f"{standings['waived']:,} waived")
    if standings["known"]:
        parts.append(f"{standings['known']:,} known from the baseline")
    return ", ".join(parts)


def all_chains(survey: Survey) -> dict[str, int]:
    return in_order(sum(survey.chains.values(), Counter[str]()))


def in_order(counts: Counter[str]) -> dict[str, int]:
    """Returns the counts of binaries by chain, from `on` to `not-applicable`."""
    return {chain: counts[chain] for chain in CHAINS if counts[chain]}


def walkable(counts: Mapping[str, int]) -> str:
    """Returns how many binaries are `on` of those that could be, as `3 of 4`."""
    relevant = sum(counts.values()) - counts.get("not-applicable", 0)
    return f"{counts.get('on', 0):,} of {relevant:,}" if relevant else "n/a"


def chain_counts(counts: Mapping[str, int]) -> str:
    """Returns counts such as `3 on, 1 off`."""
    return ", ".join(f"{count:,} {chain}" for chain, count in counts.items())


def scope(survey: Survey) -> str:
    """Returns what was audited, such as `8 binaries in 12 packages on s390x; 1 recording`."""
    result, parts = survey.result, []
    if survey.packages:
        binaries = counted(survey.binaries - survey.loose_binaries, "binary", "binaries")
        parts.append(f"{binaries} in {counted(survey.packages, 'package')}")
    if survey.loose_binaries:
        parts.append(counted(survey.loose_binaries, "loose binary", "loose binaries"))
    text = " and ".join(parts)
    if survey.arches:
        text += f" on {listed(sorted(survey.arches), 9)}"
    recorded = counted(len(result.recordings), "recording") if result.recordings else ""
    shard = f"shard {result.shard.index} of {result.shard.count}" if result.shard else ""
    return "; ".join(filter(None, (text, recorded, shard))) or "nothing"


def policy(result: Result) -> str:
    gate = result.gate
    text = f"{gate.policy}; {_FAIL_ON[gate.fail_on]}"
    return f"{text} unless known from {gate.baseline}" if gate.baseline and gate.fail_on != "never" else text


@frozen
class UncheckedGroup:
    """Holds the rules that one reason kept from being checked."""

    reason: str
    rules: tuple[str, ...]
    arches: tuple[str, ...]
    binaries: int  # Under the rule that missed most.
    examples: tuple[str, ...]


def gaps(result: Result) -> list[UncheckedGroup]:
    """Returns what was not checked, by reason, with the most binaries first."""
    by_reason: dict[str, list[Unchecked]] = {}
    for unchecked in result.unchecked:
        by_reason.setdefault(unchecked.reason, []).append(unchecked)
    return sorted((_gap(reason, group) for reason, group in by_reason.items()), key=lambda gap: -gap.binaries)


def skipped(survey: Survey) -> list[tuple[str, SkippedFiles]]:
    """Returns each reason for which ELF files were skipped, the commonest first."""
    return sorted(survey.skipped.items(), key=lambda pair: -pair[1].count)


def _gap(reason: str, group: list[Unchecked]) -> UncheckedGroup:
    counts: dict[str, Counter[str]] = {}
    for unchecked in group:
        counts.setdefault(unchecked.arch, Counter())[unchecked.rule] += unchecked.count
    return UncheckedGroup(
        reason,
        tuple(sorted({unchecked.rule for unchecked in group})),
        tuple(sorted(counts)),
        sum(max(by_rule.values()) for by_rule in counts.values()),
        tuple(dict.fromkeys(path for unchecked in group for path in unchecked.examples)),
    )


def missing_builds(result: Result) -> list[Build]:
    """Returns the Copr builds that gave no package to audit."""
    return [build for build in result.builds if build.state not in ("succeeded", "forked")]


def waiver_scope(waiver: Waiver) -> str:
    """Returns what a waiver covers, such as `frame-pointer for zlib (s390x, /usr/bin/*)`."""
    narrowing = ", ".join(filter(None, (waiver.arch, waiver.path, waiver.function)))
    names = [waiver.package] if waiver.package != "*" or not waiver.source else []
    names += [f"source {waiver.source}"] if waiver.source else []
    return f"{waiver.rule} for {' of '.join(names)}" + (f" ({narrowing})" if narrowing else "")


def reach(result: Result) -> str:
    """Says how many programs load a library that was built without the flag."""
    lacking = absent = 0
    for program in result.reach.programs:
        lacking += bool(program.lacking)
        absent += bool(program.absent)
    checked = counted(result.reach.programs_checked, "program")
    text = f"{lacking:,} of {checked} {'loads' if lacking == 1 else 'load'} a library built without the flag."
    unaudited = f"{counted(absent, 'program loads', 'programs load')} a library that is not among the inputs."
    return f"{text} {unaudited}" if absent else text


def limits(result: Result) -> list[str]:
    """Returns what a reader might assume that this result shows, and it does not."""
    effect = (
        "Other workloads than those recorded may give other figures." if result.recordings else NOT_MEASURED
    )
    cost = COST_FORECAST if any(each.cost_forecast for each in result.recordings) else COST_NOT_MEASURED
    off = sorted({c.rule for c in result.checks} - {c.rule for c in result.checks if c.severity != "off"})
    return [
        *([] if is_replay(result) else [cost]),
        effect,
        "Code generated at run time is in no package, so no rule sees it.",
        *([f"The policy turns off {listed([f'`{rule}`' for rule in off], 20)}."] if off else []),
        *result.gate.warnings,
    ]


def provenance(run: Run) -> str:
    return f"Audited with unwind-audit {run.version}".strip() + (f" on {run.date}." if run.date else ".")
