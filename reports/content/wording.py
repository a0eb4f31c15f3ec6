"""What every format says about a recording. Each figure names its kind and its denominator."""

from collections.abc import Sequence
from typing import Protocol

from unwind_audit.reports.content.figures import count_range, percent, percent_range
from unwind_audit.reports.model.recording import Agreement, Ceiling, Estimate, Outcomes, Recording
from unwind_audit.text import counted, listed

# In the order of every table and bar.
OUTCOMES = {
    "exact": "the kernel's chain is the reference walk, frame for frame",
    "near": "it differs only in ways that no flag repairs, such as a frameless leaf",
    "gaps": "it reaches the outermost frame, but code without the flag lost frames",
    "broken": "it does not reach the outermost frame",
    "inconclusive": "no fault is proved, and the dump, the tables or the modules ran out",
}

BASES = {
    "recorded": "The chain that the kernel recorded is compared with our unwind of the stack dump.",
    "replayed": "The recording has no chain of the kernel's, so our replay of its walker stands in.",
    "inferred": "With no stack dumps, each chain is judged by the verdicts of the functions in it.",
    "none": "The recording has no chain to judge.",
}

ILLUSTRATION = "Bundled recordings of a test workload. They are not a measurement of these packages."
ILLUSTRATION_REMARKS = "Why not 100% with the most flags"
PLAN_LEAD = "A sample is repaired only when all its culprits are rebuilt. Steps are cumulative."

_LABELS = 6
_NOTABLE_SHARE = 0.05


class Counted(Protocol):
    """A recording, or what a diff keeps of one."""

    @property
    def samples(self) -> int: ...

    @property
    def outcomes(self) -> Outcomes: ...


def kind(recording: Recording) -> str:
    """The word for the recording's figures."""
    return "inferred" if recording.basis == "inferred" else "measured"


def sees_every_culprit(recording: Recording) -> bool:
    """Without stack dumps, a culprit hides any other behind it."""
    return recording.basis != "inferred"


def counts(outcomes: Outcomes) -> dict[str, int]:
    return {name: getattr(outcomes, name) for name in OUTCOMES}


def sound_share(recording: Counted) -> str:
    """Where no sample could be judged, 0% would be a claim that nothing supports."""
    return percent(recording.outcomes.sound, recording.samples) if is_judged(recording) else "unknown"


def is_judged(recording: Counted) -> bool:
    return recording.outcomes.inconclusive < recording.samples


def soundness(recording: Recording) -> str:
    """`412 of 1,000 samples (41%) have sound stacks; 330 with gaps, 201 broken, 57 inconclusive`."""
    outcomes, samples = recording.outcomes, counted(recording.samples, "sample")
    if not is_judged(recording):
        return f"none of {samples} could be judged" if recording.samples else "the recording has no samples"
    others = {"with gaps": outcomes.gaps, "broken": outcomes.broken, "inconclusive": outcomes.inconclusive}
    rest = ", ".join(f"{count:,} {words}" for words, count in others.items() if count)
    verb = "appear to have" if recording.basis == "inferred" else "have"
    text = f"{outcomes.sound:,} of {samples} ({sound_share(recording)}) {verb} sound stacks"
    return f"{text}; {rest}" if rest else text


def forecast(estimate: Estimate | Ceiling, samples: int) -> str:
    """`870 to 905 of 1,000 (87% to 91%)`."""
    low, high = estimate.sound_low, estimate.sound_high
    return f"{count_range(low, high)} of {samples:,} ({percent_range(low, high, samples)})"


def steps(recording: Recording) -> list[tuple[list[str], Estimate]]:
    """Each step of the plan, with the packages that it adds to the step before."""
    rebuilt: set[str] = set()
    found = []
    for estimate in recording.plan:
        found.append(([name for name in estimate.rebuild if name not in rebuilt], estimate))
        rebuilt.update(estimate.rebuild)
    return found


def promise(recording: Recording) -> str:
    """The whole plan in one sentence."""
    last = recording.plan[-1]
    low, high = (percent(count, recording.samples) for count in (last.sound_low, last.sound_high))
    goal = f"about {low}" if low == high else f"between {low} and {high}"
    return f"Rebuild {listed(last.rebuild)}, and sound stacks go from {sound_share(recording)} to {goal}."


def agreement(agreed: Agreement) -> str:
    compared = agreed.equal + agreed.prefix + agreed.different
    return (
        f"our replay equals the kernel's own chain in {agreed.equal:,} of {counted(compared, 'sample')}; "
        f"{agreed.prefix:,} agree until the dump ends, {agreed.different:,} differ"
    )


def sframe(recording: Recording) -> str:
    if not (found := recording.sframe):
        return ""
    return (
        f"a kernel that read .sframe would get whole stacks in {found.whole:,} of "
        f"{counted(found.compared, 'sample')} ({percent(found.whole, found.compared)})"
    )


def setting(recording: Recording) -> str:
    """`s390x, Linux 6.12.1`."""
    release = recording.kernel_release and f"Linux {recording.kernel_release}"
    return ", ".join(filter(None, (recording.arch, release)))


def missing_modules(recording: Recording) -> list[str]:
    return [module.path for module in recording.modules if module.matched_by == "nothing"]


def no_plan(recording: Recording) -> str:
    if not is_judged(recording):
        return "No sample could be judged, so there is no plan."
    if recording.blame:
        return "No rebuild is estimated to add a sound stack."
    return "No rebuild is needed: no sample is known to have lost a frame for want of a flag."


def illustrated_share(recording: Recording) -> str:
    if is_judged(recording):
        return f"{sound_share(recording)} of {recording.samples:,}"
    return "unknown" if recording.walker else "no walker"


def illustration_remark(row: Sequence[Recording | None]) -> str:
    """Why one architecture's figures are what they are. The last recording has the most flags."""
    recordings = [each for each in row if each]
    if not recordings:
        return ""
    last = recordings[-1]
    if not is_judged(last):
        return listed([cause.title for cause in last.inconclusive[:1]])
    if len(recordings) > 1 and not any(each.blame for each in recordings):
        shares = [percent(each.outcomes.inconclusive, each.samples) for each in recordings]
        why = listed([cause.title for cause in last.inconclusive[:2]])
        text = f"flags make no difference; {listed(shares)} of the samples are inconclusive"
        return f"{text}, mostly from {why}" if why else text
    unjudged = {cause.cause for cause in last.inconclusive}
    unsound = last.ceiling.unsound if last.ceiling else ()
    causes = [(cause.samples, cause.title) for cause in unsound if cause.cause not in unjudged]
    causes += [(each.samples, f"{each.name} lacks the flag") for each in last.blame]
    causes.append((last.outcomes.inconclusive, "inconclusive"))
    return "; ".join(
        f"{title} ({percent(count, last.samples)})"
        for count, title in sorted(causes, reverse=True)[:3]
        if count >= _NOTABLE_SHARE * last.samples
    )


def illustration_grid(
    illustrations: Sequence[Recording],
) -> tuple[list[str], dict[str, list[Recording | None]]]:
    """The labels, and for each architecture its recording under each of them."""
    found = {(each.arch, each.label): each for each in illustrations}
    labels = list(dict.fromkeys(each.label for each in illustrations))[:_LABELS]
    return labels, {each.arch: [found.get((each.arch, label)) for label in labels] for each in illustrations}
