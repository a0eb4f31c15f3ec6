from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, NotApplicable, Pass, Violation, rule
from unwind_audit.unwind.architecture import named

_FIX = "Compile with `-Wa,--gsframe`, using binutils 2.46 or later."
_LINKER_FIX = "Link with GNU ld 2.46 or later, which merges the objects' SFrame tables into one."
_EVERY_OBJECT_FIX = "Compile every object with `-Wa,--gsframe`, those of static libraries too."
_CURRENT = 3
_START_UP_BYTES = 256  # The C library's start-up files may have been built without SFrame.
_MISSING_SHARE = 0.1


@rule("sframe", JoinedBinary, title="The binary has no SFrame table", severity=Severity.OFF)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """`.sframe` is an unwind table that is simple enough for the kernel to follow, so it can give whole
    stacks without frame pointers. It is defined for x86_64, aarch64 and s390x. The rule is off unless a
    policy turns it on, since it is of use only with a kernel and a profiler that read it: no Linux release
    up to 7.3 does. The table must be of version 3, the only one that the unwinder proposed for the kernel
    accepts. It must be one table with a program header, and cover 90% of what `.eh_frame` does.

    Fix: compile every object with `-Wa,--gsframe`, and assemble and link with binutils 2.46 or later.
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
    use = code.sframe
    if use and use.fault:
        return Violation(f"its .sframe section {use.fault}", _LINKER_FIX, "unusable", extent=100)
    if use and use.missing > max(_START_UP_BYTES, _MISSING_SHARE * use.wanted):
        share = 100 * use.missing / use.wanted
        message = f"its .sframe section leaves out {share:.0f}% of the code that .eh_frame describes"
        return Violation(message, _EVERY_OBJECT_FIX, "incomplete", extent=share)
    return Pass()
