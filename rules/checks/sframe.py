from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, Pass, Violation, rule
from unwind_audit.unwind.architecture import named

_FIX = "Compile with `-Wa,--gsframe`, using binutils 2.41 or later (2.45 on s390x)."


@rule("sframe", JoinedBinary, title="The binary has no SFrame table", severity=Severity.OFF)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """`.sframe` is an unwind table that is simple enough for the kernel to follow, so it can give whole
    stacks without frame pointers. It is defined for x86_64, aarch64 and s390x. The rule is off unless a
    policy turns it on, since it is of use only with a kernel and a profiler that read it. It looks at the
    section's presence and version: version 1, which binutils 2.40 writes, is obsolete.

    Fix: compile with `-Wa,--gsframe`, using binutils 2.41 or later (2.45 on s390x).
    """
    code = binary.facts.code
    if not ((arch := named(binary.facts.arch)) and arch.has_sframe) or code.covered_percent is None:
        return NotApplicable()
    match code.sframe_version:
        case None:
            return Violation("there is no .sframe section", _FIX, extent=100)
        case 0:
            return Violation("the .sframe section does not start with an SFrame header", _FIX, extent=100)
        case 1:
            return Violation("the .sframe section is of version 1, which is obsolete", _FIX, extent=100)
    return Pass()
