from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, Pass, Violation, rule
from unwind_audit.unwind.architecture import named

_FIX = "Compile with `-Wa,--gsframe`, using binutils 2.46 or later."
_CURRENT = 3


@rule("sframe", JoinedBinary, title="The binary has no SFrame table", severity=Severity.OFF)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """`.sframe` is an unwind table that is simple enough for the kernel to follow, so it can give whole
    stacks without frame pointers. It is defined for x86_64, aarch64 and s390x. The rule is off unless a
    policy turns it on, since it is of use only with a kernel and a profiler that read it: no Linux release
    up to 7.3 does. The rule looks at the section's presence and version. The unwinder that is proposed for
    the kernel accepts only version 3, not the versions 1 and 2 of binutils 2.40 to 2.45.

    Fix: compile with `-Wa,--gsframe`, using binutils 2.46 or later.
    """
    code = binary.facts.code
    if not ((arch := named(binary.facts.arch)) and arch.has_sframe) or code.covered_percent is None:
        return NotApplicable()
    match code.sframe_version:
        case None:
            return Violation("there is no .sframe section", _FIX, extent=100)
        case 0:
            return Violation("the .sframe section does not start with an SFrame header", _FIX, extent=100)
        case version if version < _CURRENT:
            message = f"the .sframe section is of version {version}, which is obsolete"
            return Violation(message, _FIX, extent=100)
    return Pass()
