"""The words for what became of a sample, and why."""

# Hot: compiled by mypyc.

from enum import StrEnum


class Outcome(StrEnum):
    EXACT = "exact"
    NEAR = "near"
    GAPS = "gaps"
    BROKEN = "broken"
    INCONCLUSIVE = "inconclusive"


class Cause(StrEnum):
    """A reason, other than a missing flag, for a sample not to be `exact`. No rebuild removes it."""

    LEAF = "leaf"
    SIGNAL = "signal"
    ASSEMBLY = "assembly"
    GENERATED = "jit"
    VDSO = "vdso"
    WALKER = "kernel-walker"
    DEPTH_LIMIT = "depth-limit"
    UNEXPLAINED = "unexplained"
    UNSEEN = "unseen"
    # Only for `inconclusive`.
    START_UP = "start-up"
    SHORT_DUMP = "short-dump"
    NO_CHAIN = "no-chain"
    NO_REGISTER = "no-register"
    NO_MODULE = "no-module"
    NO_TABLE = "no-table"
    NO_WALKER = "no-walker"
    UNKNOWN_ARCHITECTURE = "unknown-architecture"


TITLES = {
    Cause.LEAF: "leaves, prologues and stubs",
    Cause.SIGNAL: "signal frames",
    Cause.ASSEMBLY: "assembly and toolchain code",
    Cause.GENERATED: "JIT code",
    Cause.VDSO: "the kernel's vDSO",
    Cause.WALKER: "the kernel's walker",
    Cause.DEPTH_LIMIT: "the kernel's limit on depth",
    Cause.UNEXPLAINED: "chains that end for no visible reason",
    Cause.UNSEEN: "frames past a break, which only stack dumps show",
    Cause.START_UP: "process or thread start-up",
    Cause.SHORT_DUMP: "stack dumps that are too short",
    Cause.NO_CHAIN: "no user call chain or registers recorded",
    Cause.NO_REGISTER: "registers that were not recorded",
    Cause.NO_MODULE: "binaries that were not found",
    Cause.NO_TABLE: "code without a usable unwind table",
    Cause.NO_WALKER: "no user-stack walker in this kernel",
    Cause.UNKNOWN_ARCHITECTURE: "an unknown architecture",
}
