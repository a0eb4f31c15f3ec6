"""The words for what became of a sample, and why."""

# Hot: compiled by mypyc.

from enum import StrEnum


class Outcome(StrEnum):
    EXACT = "exact"
    NEAR = "near"
    GAPS = "gaps"
    BROKEN = "broken"
    INCONCLUSIVE = "inconclusive"


class Obstacle(StrEnum):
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
    Obstacle.LEAF: "leaves, prologues and stubs",
    Obstacle.SIGNAL: "signal frames",
    Obstacle.ASSEMBLY: "assembly and toolchain code",
    Obstacle.GENERATED: "JIT code",
    Obstacle.VDSO: "the kernel's vDSO",
    Obstacle.WALKER: "the kernel's walker",
    Obstacle.DEPTH_LIMIT: "the kernel's limit on depth",
    Obstacle.UNEXPLAINED: "chains that end for no visible reason",
    Obstacle.UNSEEN: "frames past a break, which only stack dumps show",
    Obstacle.START_UP: "process or thread start-up",
    Obstacle.SHORT_DUMP: "stack dumps that are too short",
    Obstacle.NO_CHAIN: "no user call chain or registers recorded",
    Obstacle.NO_REGISTER: "registers that were not recorded",
    Obstacle.NO_MODULE: "binaries that were not found",
    Obstacle.NO_TABLE: "code without a usable unwind table",
    Obstacle.NO_WALKER: "no user-stack walker in this kernel",
    Obstacle.UNKNOWN_ARCHITECTURE: "an unknown architecture",
}
