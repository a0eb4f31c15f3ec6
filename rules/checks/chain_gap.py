from unwind_audit.rules.causes.chains import assembly_violation, compiled_violation
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, Pass, rule
from unwind_audit.unwind.architecture import named
from unwind_audit.unwind.verdicts.chain import Chain, chain_of


@rule(
    "chain-gap", JoinedBinary, title="Single functions break an otherwise sound chain", severity=Severity.NOTE
)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """The binary passes `frame-pointer` or `backchain`, but some of its functions make calls without a
    frame that the kernel can follow: assembly, or too few compiled functions to make it `partial`.
    Only the stacks that pass through them suffer, so this matters if they are hot. A recording tells.

    Fix: the finding names the functions and a cause. Compiled functions need the flag. No flag
    repairs assembly, which has to set up its own frame.
    """
    code, arch = binary.facts.code, named(binary.facts.arch)
    chain = chain_of(code.tally, requirements.thresholds)
    if arch is None or not code.tally.has_walker or chain in (Chain.OFF, Chain.PARTIAL):
        return NotApplicable()
    if code.lacking.count:
        return compiled_violation(binary, arch)
    if code.assembly.count:
        return assembly_violation(binary, arch)
    return Pass() if chain is Chain.ON else NotApplicable()
