"""Defines the rule `backchain`."""

from unwind_audit.rules.causes.chains import check_chain
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.rules.rule import Answer, rule
from unwind_audit.unwind.architecture import ChainKind


@rule("backchain", JoinedBinary, title="Functions do not store the back chain", severity=Severity.ERROR)
def check(binary: JoinedBinary, requirements: Requirements) -> Answer:
    """On s390x and ppc64, the kernel gets a profiler's stack by following the back chain: the address of the
    caller's frame, stored at the bottom of each frame. A function that makes a frame without storing it ends
    or garbles every stack that passes through it.

    The rule judges the machine code, and fails a binary in the same cases as `frame-pointer`.

    Fix: on s390x, compile every object with `-mbackchain` and without `-mpacked-stack`.
    `-fno-omit-frame-pointer` does not help there. On ppc64 the ABI demands the back chain, so only assembly
    and other languages' compilers leave it out. The finding names a cause, which has a fix of its own.
    """
    return check_chain(binary, requirements, ChainKind.BACKCHAIN)
