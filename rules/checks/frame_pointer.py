from unwind_audit.rules.causes.chains import check_chain
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, rule
from unwind_audit.unwind.architecture import ChainKind


@rule("frame-pointer", JoinedBinary, title="Functions do not keep the frame pointer", severity=Severity.ERROR)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """A profiler gets a stack by having the kernel follow frame pointers from each function to its
    caller. A function that makes calls without keeping one hides its caller or ends the stack, in
    every profile that passes through it, however the rest of the system was built.

    The verdict comes from the machine code, not from the flags that the build claims. The rule fires
    for a binary that is `off`, where few calling functions keep a frame pointer, or `partial`, where a
    block or a share of them do not. Start-up code and known assembly are not counted.

    Fix: compile every object with `-fno-omit-frame-pointer` (32-bit Arm also needs `-marm
    -mapcs-frame`). The finding names a cause, which says why the flag went missing here and has a
    fix of its own. `unwind-audit inspect FILE` shows the evidence for each function.
    """
    return check_chain(binary, requirements, ChainKind.FRAME_POINTER)
