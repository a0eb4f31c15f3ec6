"""Why a walk ended."""

# Hot: compiled by mypyc.

from enum import StrEnum


class Stop(StrEnum):
    OUTERMOST = "outermost"  # Reference: the tables say that there is no caller.
    END_OF_CHAIN = "end-of-chain"  # Replay: one of the kernel's own rules ended the walk.
    DEPTH_LIMIT = "depth-limit"
    OUTSIDE_CAPTURE = "outside-capture"  # The walk needs memory that the dump does not hold.
    OTHER_STACK = "other-stack"  # The function has switched stacks, and no table says from where.
    MISSING_REGISTER = "missing-register"
    NO_MAPPING = "no-mapping"  # The address is in no executable mapping.
    NO_MODULE = "no-module"  # The mapped file was not found, or it is generated code.
    NO_TABLE = "no-table"
    BAD_TABLE = "bad-table"
    NO_WALKER = "no-walker"
    UNKNOWN_ARCHITECTURE = "unknown-architecture"
