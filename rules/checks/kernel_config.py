"""Defines the rule `kernel-config`."""

from unwind_audit.rules.causes.kernel import Support, configured_abilities, user_walker
from unwind_audit.rules.facts.package import KernelFacts
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, Pass, Unknown, Violation, rule


@rule("kernel-config", KernelFacts, title="This kernel cannot give whole stacks", severity=Severity.WARNING)
def check(kernel: KernelFacts, requirements: Requirements) -> Answer:
    """Profiles taken under this kernel will have broken stacks however the packages are built.

    The rule reads the config in a kernel package. The kernel must have perf events, follow user stacks
    correctly, unwind its own stack, and be able to copy user stacks into samples. On s390x it follows user
    stacks since Linux 6.7, and correctly since 6.10. On MIPS it does not follow them at all. That part is
    judged by the release number, so the rule cannot see a backport.

    Fix: set the option that the finding names, or ship a newer kernel. If your kernel has a backport, waive
    the finding. `unwind-audit doctor --kernel-config FILE` checks a config before it is built.
    """
    abilities = [user_walker(kernel.arch, kernel.release), *configured_abilities(kernel)]
    faults = [ability for ability in abilities if ability.state in (Support.ABSENT, Support.FLAWED)]
    if faults:
        return Violation(
            "; ".join(fault.message for fault in faults),
            "; ".join(fault.fix for fault in faults),
            cause=faults[0].id,
            evidence=tuple(ability.message for ability in abilities if ability not in faults),
        )
    unknown = next((ability for ability in abilities if ability.state is Support.UNKNOWN), None)
    return Unknown(unknown.message) if unknown else Pass()
