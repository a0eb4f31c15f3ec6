"""Holds what formats say about a recording. Each figure names its kind and its denominator."""

import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import TypeVar

from unwind_audit.reports.content.cost import forecast_range
from unwind_audit.reports.content.figures import count_range, percent, percent_range, sound_range
from unwind_audit.reports.model.projection import JointStep
from unwind_audit.reports.model.recording import Agreement, Ceiling, Estimate, Outcomes, Recording
from unwind_audit.reports.model.result import Run
from unwind_audit.sampling import with_sampling_error
from unwind_audit.text import counted, listed

Step = TypeVar("Step", Estimate, JointStep)

# In the order of every table and bar.
OUTCOMES = {
    "exact": "sound: the kernel found every frame",
    "near": "sound: it missed only what no flag can keep, such as the caller of a leaf",
    "gaps": "the kernel reached the outermost frame, but skipped callers on the way",
    "broken": "the kernel did not reach the outermost frame",
    "inconclusive": "the recording does not show whether frames were lost",
}

BASES = {
    "recorded": "The stack that the kernel recorded is compared with the one unwound from the stack dump.",
    "replayed": "The kernel recorded no stack of its own, so a copy of its walker ran on each stack dump.",
    "inferred": "With no stack dumps, each stack is judged by the machine code of the functions in it.",
    "none": "The recording has no stacks to judge.",
}

PLAN_LEAD = (
    "Each step includes the rebuilds before it. A stack becomes sound only when every package that loses "
    "its frames is rebuilt, so a step can gain little until a later one."
)

EMULATED = "Recorded in an emulated guest, so shares are of instructions, not of time."

NEGLIGIBLE = 0.02  # A change in a share.
_UNINFORMATIVE = 0.9  # A range of shares that is wider than this says nothing.
_FIRST_S390X_WALKER = "s390x-6.7"


def kind(recording: Recording) -> str:
    """Returns the word for the recording's figures: measured or inferred."""
    return "inferred" if recording.basis == "inferred" else "measured"


def name(recording: Recording) -> str:
    return recording.label or recording.workload or recording.path


def title(recording: Recording) -> str:
    """Returns a title such as `perf.data (s390x, Linux 6.12.1)`."""
    return f"{name(recording)} ({setting(recording)})"


def emulation(recording: Recording) -> str:
    if not recording.emulated:
        return ""
    count = recording.instructions
    return EMULATED if count is None else f"{EMULATED} One run takes {counted(count, 'instruction')}."


def sees_every_culprit(recording: Recording) -> bool:
    """Returns whether all culprits of a sample are known. Without stack dumps, the first hides the rest."""
    return recording.basis != "inferred"


def counts(outcomes: Outcomes) -> dict[str, int]:
    return {name: getattr(outcomes, name) for name in OUTCOMES}


def sound_counts(recording: Recording) -> tuple[int, int]:
    """Returns the fewest and the most samples that can be sound. They differ only without stack dumps."""
    if inferred := recording.inference:
        return inferred.sound_low, inferred.sound_high
    return recording.outcomes.sound, recording.outcomes.sound


def sound_share(recording: Recording) -> str:
    """Returns the share of sound stacks or its range, or `unknown` where no sample could be judged."""
    return percent_range(*sound_counts(recording), recording.samples) if is_judged(recording) else "unknown"


def is_judged(recording: Recording) -> bool:
    return recording.outcomes.inconclusive < recording.samples


def soundness(recording: Recording) -> str:
    """Returns a clause such as `412 of 1,000 samples (41%) have sound stacks; 330 with gaps, 258 broken`."""
    outcomes, samples = recording.outcomes, counted(recording.samples, "sample")
    if not is_judged(recording):
        return f"none of {samples} could be judged" if recording.samples else "the recording has no samples"
    others = {"with gaps": outcomes.gaps, "broken": outcomes.broken, "inconclusive": outcomes.inconclusive}
    rest = ", ".join(f"{count:,} {words}" for words, count in others.items() if count)
    verb = "appear to have" if recording.basis == "inferred" and not recording.inference else "have"
    text = (
        f"{count_range(*sound_counts(recording))} of {samples} ({sound_share(recording)}) {verb} sound stacks"
    )
    if recording.false_frames:
        text += f", but {recording.false_frames:,} of those hold a false frame"
    return f"{text}; {rest}" if rest else text


def suspects(recording: Recording) -> str:
    """Says why an inferred share is a range, and how to narrow it."""
    if not (recording.inference and recording.inference.suspects):
        return ""
    names = listed([each.name for each in recording.inference.suspects], 3)
    return (
        f"Code in {names} may have hidden a caller, which only stack dumps would show. "
        "To find out, record again with `unwind-audit record`."
    )


def whole_stacks(recording: Recording, run: Run) -> str:
    """Says that the stack dumps hold stacks which the kernel lost, and gives a command that draws them."""
    if recording.emulated or recording.whole - recording.outcomes.sound <= NEGLIGIBLE * recording.samples:
        return ""
    whole = f"{recording.whole:,} of {counted(recording.samples, 'sample')}"
    command = shlex.join(["unwind-audit", "stacks", *_stacks_arguments(recording, run), "-o", "flame.html"])
    sentence = (
        "The kernel's own stacks lose frames, but this recording's stack dumps give whole stacks (every "
        f"frame, up to the thread's start) for {whole}. To draw those, run:"
    )
    return f"{sentence}\n`{command}`"


def _stacks_arguments(recording: Recording, run: Run) -> list[str]:
    """Returns the arguments with which `stacks` finds the same binaries as `run` did."""
    if run.command.startswith(("unwind-audit replay ", "unwind-audit doctor ")):
        with suppress(ValueError):  # A saved result may hold any text.
            words = shlex.split(run.command)[1:]
            return [pair[1] for pair in pairwise(words) if "--assume-rebuilt" not in pair]
    return list(dict.fromkeys((recording.path, *run.inputs)))


def added_instructions(recording: Recording) -> str:
    """Returns the forecast cost of the flag as a range such as `+2.2% to +2.9%`, or nothing."""
    return forecast_range(recording.cost_forecast) if recording.cost_forecast else ""


def false_frames(recordings: Iterable[Recording]) -> str:
    """Warns of the first s390x walker. It does so even with no sound stack, since estimates suffer too."""
    flawed = [each for each in recordings if each.walker == _FIRST_S390X_WALKER]
    if not flawed:
        return ""
    false, sound = sum(each.false_frames for each in flawed), sum(each.outcomes.sound for each in flawed)
    seen = f": {false:,} of {counted(sound, 'sound stack')} here" if false else ""
    return (
        f"Under the s390x walker of Linux 6.7 to 6.9, even a sound stack often holds a false frame{seen}. "
        "No rebuild cures that; Linux 6.10 does."
    )


def walkers_remark(recording: Recording) -> str:
    """Returns a caution for the table of the same samples under each walker."""
    if any(each.walker == _FIRST_S390X_WALKER for each in recording.walkers):
        return (
            f"Under {_FIRST_S390X_WALKER}, many stacks that count as sound hold an extra frame that is stale."
        )
    return ""


def forecast(estimate: Estimate | Ceiling, samples: int) -> str:
    """Returns the estimate as `84% to 93% of 1,000 samples`, with its sampling error."""
    share = expected_share(estimate, samples) if is_informative(estimate, samples) else "an unknown share"
    return f"{share} of {counted(samples, 'sample')}"


def is_informative(estimate: Estimate | Ceiling, samples: int) -> bool:
    """Returns whether the range is narrow enough to say anything."""
    low, high = expected(estimate, samples)
    return high - low <= _UNINFORMATIVE * samples


def expected(estimate: Estimate | Ceiling, samples: int) -> tuple[int, int]:
    return with_sampling_error(estimate.sound_low, estimate.sound_high, samples)


def expected_share(estimate: Estimate | Ceiling, samples: int) -> str:
    return sound_range(*expected(estimate, samples), samples)


def steps(plan: Iterable[Step]) -> list[tuple[list[str], Step]]:
    """Returns each step of a plan, with the packages that it adds to the step before."""
    rebuilt: set[str] = set()
    found = []
    for step in plan:
        found.append(([name for name in step.rebuild if name not in rebuilt], step))
        rebuilt.update(step.rebuild)
    return found


def near_the_best(shares: Sequence[float]) -> int:
    """Returns the index of the first share that is nearly the best, since a plan's last steps add little."""
    return next(index for index, share in enumerate(shares) if max(shares) - share < NEGLIGIBLE)


def goal(recording: Recording) -> Estimate:
    """Returns the last step worth naming, for a recording that has a plan."""
    shares = [(step.sound_low + step.sound_high) / 2 / (recording.samples or 1) for step in recording.plan]
    return recording.plan[near_the_best(shares)]


def promise(recording: Recording) -> str:
    """Returns the plan in one sentence."""
    last = goal(recording)
    if not is_informative(last, recording.samples):
        return f"Frames are lost in {listed(last.rebuild)}, but what a rebuild would gain is unknown."
    low, high = (percent(count, recording.samples) for count in expected(last, recording.samples))
    then = f"about {low}" if low == high else f"between {low} and {high}"
    return f"Rebuild {listed(last.rebuild)}, and sound stacks go from {sound_share(recording)} to {then}."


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
    """Returns where a recording was made, such as `s390x, Linux 6.12.1, emulated`."""
    release = recording.kernel_release and f"Linux {recording.kernel_release}"
    return ", ".join(filter(None, (recording.arch, release, "emulated" if recording.emulated else "")))


def missing_modules(recording: Recording) -> list[str]:
    return [module.path for module in recording.modules if module.matched_by == "nothing"]


def no_plan(recording: Recording) -> str:
    if not is_judged(recording):
        return "No sample could be judged, so there is no plan."
    if recording.blame:
        return "No rebuild is estimated to add a sound stack."
    return "No rebuild is needed: no sample is known to have lost a frame to a missing flag."
