"""Holds the answers of `doctor`."""

from enum import StrEnum

from unwind_audit.frozen import frozen
from unwind_audit.reports.model.recording import Recording

NO_DUMPS = (
    "no-dumps"  # The cause of the advice that offers stack dumps in place of all the repairs before it.
)


class Health(StrEnum):
    OK = "ok"
    WARN = "warn"
    FAIL = "fail"


@frozen
class HealthCheck:
    id: str
    status: Health
    message: str
    fix: str = ""  # Empty only where the status is `ok`.


@frozen
class Checkup:
    checks: list[HealthCheck]  # One of each id.
    faults: list[HealthCheck]  # One for each cause and library, in the order of harm.
    recording: Recording | None = None  # As `replay` describes it, if one was examined.
    instead: str = ""  # A way to whole stacks that needs none of the fixes.

    @classmethod
    def of(cls, checks: list[HealthCheck]) -> "Checkup":
        """Returns the checkup in which each check that is not `ok` is one fault."""
        faults = [check for check in checks if check.status is not Health.OK]
        return cls(checks, sorted(faults, key=lambda check: check.status is not Health.FAIL))

    def count(self, status: Health) -> int:
        return sum(check.status is status for check in self.checks)
