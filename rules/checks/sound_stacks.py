"""Defines the rule `sound-stacks`, the only one whose subject is a recording."""

from unwind_audit.rules.facts.stacks import StackFacts
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, Pass, Unknown, Violation, rule

MAX_BLAMED = 3  # Named in the fix.


@rule("sound-stacks", StackFacts, title="Too few of the recorded stacks are sound", severity=Severity.ERROR)
def check(stacks: StackFacts, requirements: Requirements) -> Answer:
    """Fewer of a recording's samples have sound stacks than the policy's `sound-percent` asks for. A stack is
    sound if the kernel recorded it whole, or lost only a frame that no flag could have kept. Only measured
    samples count, and an inconclusive one counts as not sound. No shipped policy sets `sound-percent`.

    Fix: rebuild the packages that the report blames, in the order of its plan, and record again. If many
    samples are inconclusive, `unwind-audit doctor RECORDING` says why.
    """
    floor = requirements.sound_percent
    if not floor:
        return NotApplicable()
    if not stacks.samples:
        return Unknown("the recording has no samples")
    if stacks.other_builds:
        return Unknown(f"the recording is of another build of {stacks.other_builds[0]}: record these builds")
    if not stacks.measured:
        return Unknown("the recording's stacks could not be compared with a reference walk")
    if 100 * stacks.sound >= floor * stacks.samples:
        return Pass()
    fix = "Run `unwind-audit doctor` on the recording."
    if stacks.blamed:
        fix = f"Rebuild {', '.join(stacks.blamed[:MAX_BLAMED])} with the flags, and record again."
    return Violation(
        f"{stacks.sound:,} of {stacks.samples:,} samples have sound stacks "
        f"({stacks.inconclusive:,} inconclusive); the policy asks for {floor:g}%",
        fix,
        extent=100 - 100 * stacks.sound / stacks.samples,
    )
