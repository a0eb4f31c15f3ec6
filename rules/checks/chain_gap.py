"""Defines the rule `chain-gap`."""

from unwind_audit.rules.causes.chains import gap_violations
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, Pass, rule
from unwind_audit.unwind.architecture import named
from unwind_audit.unwind.verdicts.chain import Chain, chain_of


@rule(
    "chain-gap", JoinedBinary, title="Single functions break an otherwise sound chain", severity=Severity.NOTE
)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """The binary passes `frame-pointer` or `backchain`, but the kernel cannot follow a few of its functions,
    and nothing proves that a source file missed the flag. They are assembly, functions of unknown origin, or
    leaves (functions that make no call) that use the frame register for data. Only the stacks that pass
    through them suffer, but such code is often a hot loop. A recording shows how much it matters.

    Fix: each cause has a finding of its own, which names the functions. Compiled functions need the flags. No
    flag repairs assembly, which has to set up its own frame and leave the frame register alone.
    """
    code, arch = binary.facts.code, named(binary.facts.arch)
    chain = chain_of(code.tally, requirements.thresholds)
    if arch is None or not code.tally.has_walker or chain in (Chain.OFF, Chain.PARTIAL):
        return NotApplicable()
    if violations := tuple(gap_violations(binary, arch)):
        return violations
    return Pass() if chain is Chain.ON else NotApplicable()
