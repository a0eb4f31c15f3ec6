"""The cause for one function, for those who meet it in a stack rather than in an audit."""

from unwind_audit.rules.causes import catalogue
from unwind_audit.rules.causes.catalogue import Cause
from unwind_audit.unwind.architecture import Architecture
from unwind_audit.unwind.verdicts.chain import Chain
from unwind_audit.unwind.verdicts.function import Function, Origin, Quirk
from unwind_audit.unwind.verdicts.toolchain import Toolchain

BY_QUIRK = {
    Quirk.FRAME_POINTER_ONLY: catalogue.FRAME_POINTER_ONLY,
    Quirk.PACKED_STACK: catalogue.PACKED_STACK,
    Quirk.NOT_APCS: catalogue.NOT_APCS,
    Quirk.THUMB: catalogue.THUMB,
}
_BY_TOOLCHAIN = {Toolchain.C: None, Toolchain.RUST: catalogue.RUST, Toolchain.FORTRAN: catalogue.FORTRAN}


def cause_of(function: Function, arch: Architecture, toolchain: Toolchain, chain: Chain) -> Cause:
    """Of a function that is at fault. `toolchain` and `chain` are those of its binary."""
    if toolchain is Toolchain.GO and not function.in_table and not arch.go_keeps:
        return catalogue.GO
    if function.origin is Origin.TOOLCHAIN:
        return catalogue.GO_RUNTIME if toolchain is Toolchain.GO else catalogue.TOOLCHAIN
    if function.origin is Origin.ASSEMBLY:
        return catalogue.ASSEMBLY
    if function.origin is Origin.UNDETERMINED:
        return catalogue.UNDETERMINED
    if function.takes_register and chain is Chain.ON:
        return leaf_cause(arch, toolchain)
    if cause := toolchain_cause(toolchain, arch) or BY_QUIRK.get(function.quirk):
        return cause
    if chain is Chain.OFF:
        return catalogue.FLAG_CANCELLED if arch.keeps_unasked else catalogue.FLAG_MISSING
    return catalogue.ESCAPED_OBJECT


def leaf_cause(arch: Architecture, toolchain: Toolchain) -> Cause:
    """Of a compiled leaf that takes the frame register, in a binary whose callers keep it."""
    if toolchain not in (Toolchain.C, Toolchain.RUST, Toolchain.FORTRAN):
        return catalogue.CGO if toolchain is Toolchain.GO else catalogue.OTHER_TOOLCHAIN
    return (
        catalogue.LEAF_OMITTED if "-mno-omit-leaf-frame-pointer" in arch.flags else catalogue.ESCAPED_OBJECT
    )


def toolchain_cause(toolchain: Toolchain, arch: Architecture) -> Cause | None:
    """For compiled code that CFLAGS do not reach. In a Go program, that is its C."""
    if toolchain is Toolchain.GO:
        return catalogue.CGO
    if toolchain is Toolchain.FORTRAN and arch.keeps_unasked:
        return None
    return _BY_TOOLCHAIN.get(toolchain, catalogue.OTHER_TOOLCHAIN)
