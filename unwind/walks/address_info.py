"""Defines what a module says about one of its addresses, and the reasons why a walk ends."""

# Hot: compiled by mypyc.

from enum import StrEnum

from unwind_audit.unwind.tables.step import Step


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


class AddressInfo:
    """Holds all that the reference walk takes from a module's tables and code. A corpus stores these."""

    def __init__(self, step: Step | None, stop: Stop = Stop.NO_TABLE) -> None:
        self.step = step
        self.stop = stop  # Why there is no step, if there is none.
        self.is_stub = False
        self.doubtful = False  # Believe the step only if it leads to the end of a call.
        self.follows_call = True  # False if the code shows that nothing returns here.
