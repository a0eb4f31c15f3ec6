"""What a module says about one of its addresses."""

# Hot: compiled by mypyc.

from unwind_audit.unwind.tables.step import Step
from unwind_audit.unwind.walks.stop import Stop


class AddressInfo:
    """All that the reference walk takes from a module's tables and code. A corpus stores these."""

    def __init__(self, step: Step | None, stop: Stop = Stop.NO_TABLE) -> None:
        self.step = step
        self.stop = stop  # Why there is no step, if there is none.
        self.is_stub = False
        self.doubtful = False  # Believe the step only if it leads to the end of a call.
        self.follows_call = True  # False if the code shows that nothing returns here.
