"""Defines the rule `frame-pointer`."""

from unwind_audit.rules.causes.chains import check_chain
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, rule
from unwind_audit.unwind.architecture import ChainKind


@rule("frame-pointer", JoinedBinary, title="Functions do not keep the frame pointer", severity=Severity.ERROR)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """The kernel gets a profiler's stack by following frame pointers from each function to its caller. A
    function that does not keep one hides its caller or ends the stack, in every profile that passes through
    it, however the rest of the system was built.

    The rule judges the machine code, not the flags that the build claims. It fails a binary that is `off`,
    where few functions keep a frame pointer, or `partial`. A binary is `partial` if even one source file was
    compiled without the flag and breaks the chain, as DWARF, the symbol table or the code itself shows. It is
    also `partial` if functions of unknown origin exceed the policy's thresholds. The toolchain's own code and
    known assembly do not count.

    Fix: compile every object with `-fno-omit-frame-pointer` (32-bit Arm also needs `-marm -mapcs-frame`). The
    finding names a cause, which has a fix of its own. `unwind-audit inspect FILE` shows the evidence for each
    function.
    """
    return check_chain(binary, requirements, ChainKind.FRAME_POINTER)
