from unwind_audit.rules.causes.chains import check_chain
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, rule
from unwind_audit.unwind.architecture import ChainKind


@rule("backchain", JoinedBinary, title="Functions do not store the back chain", severity=Severity.ERROR)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """On s390x and ppc64 a profiler gets a stack by having the kernel follow the back chain: the
    address of the caller's frame, stored at the bottom of each frame. A function that makes calls
    without storing it leaves stale bytes there, so every stack through it ends or turns to garbage.

    The verdict comes from the machine code, since the unwind tables are the same with and without a
    back chain. The rule fires for a binary that is `off`, where few calling functions store it, or
    `partial`, where a block or a share of them do not. Start-up code and known assembly are not counted.

    Fix: on s390x, compile every object with `-mbackchain` and without `-mpacked-stack`;
    `-fno-omit-frame-pointer` does not help. On ppc64 the ABI demands the back chain, so only assembly
    and other languages' compilers can lack it. The finding names a cause, which has a fix of its own.
    """
    return check_chain(binary, requirements, ChainKind.BACKCHAIN)
