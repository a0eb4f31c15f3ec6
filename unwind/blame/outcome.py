"""Defines the words for what became of a sample, and why."""

# Hot: compiled by mypyc.

from enum import StrEnum
from typing import Final


class Outcome(StrEnum):
    EXACT = "exact"
    NEAR = "near"
    GAPS = "gaps"
    BROKEN = "broken"
    INCONCLUSIVE = "inconclusive"


class Obstacle(StrEnum):
    """Names a reason, other than a missing flag, for a sample not to be `exact`. No rebuild removes it."""

    LEAF = "leaf"
    SIGNAL = "signal"
    ASSEMBLY = "assembly"
    GENERATED = "jit"
    VDSO = "vdso"
    WALKER = "kernel-walker"
    DEPTH_LIMIT = "depth-limit"
    UNEXPLAINED = "unexplained"
    UNSEEN = "unseen"
    HIDDEN_CALLER = "hidden-caller"
    NEW_PROLOGUE = "new-prologue"
    ESCAPED = "escapes-the-flag"
    # Only for `inconclusive`.
    START_UP = "start-up"
    SHORT_DUMP = "short-dump"
    RED_ZONE = "red-zone"
    OTHER_STACK = "other-stack"
    UNCOPIED = "uncopied-stack"
    NO_CHAIN = "no-chain"
    NO_REGISTER = "no-register"
    NO_MODULE = "no-module"
    NO_TABLE = "no-table"
    WRONG_TABLE = "wrong-table"
    NO_WALKER = "no-walker"
    UNKNOWN_ARCHITECTURE = "unknown-architecture"


# A sample that is inconclusive for one of these may well be sound: the recording does not show it.
MAY_BE_SOUND: Final = frozenset(
    (
        Obstacle.SHORT_DUMP,
        Obstacle.RED_ZONE,
        Obstacle.OTHER_STACK,
        Obstacle.UNCOPIED,
        Obstacle.NO_MODULE,
        Obstacle.NO_TABLE,
        Obstacle.WRONG_TABLE,
        Obstacle.HIDDEN_CALLER,
    )
)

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
    Obstacle.HIDDEN_CALLER: "callers that the chain may have skipped, which only stack dumps show",
    Obstacle.NEW_PROLOGUE: "samples that will fall in the new prologues",
    Obstacle.ESCAPED: "functions without a frame in a binary that has the flag",
    Obstacle.START_UP: "process or thread start-up",
    Obstacle.SHORT_DUMP: "stack dumps that are too short",
    Obstacle.RED_ZONE: "data below the stack pointer, which no dump holds",
    Obstacle.OTHER_STACK: "frames on another stack, which no dump holds",
    Obstacle.UNCOPIED: "stack pages that the kernel could not copy",
    Obstacle.NO_CHAIN: "no user call chain or registers recorded",
    Obstacle.NO_REGISTER: "registers that were not recorded",
    Obstacle.NO_MODULE: "binaries that were not found",
    Obstacle.NO_TABLE: "code without a usable unwind table",
    Obstacle.WRONG_TABLE: "unwind tables that lead astray",
    Obstacle.NO_WALKER: "no user-stack walker in this kernel",
    Obstacle.UNKNOWN_ARCHITECTURE: "an unknown architecture",
}
