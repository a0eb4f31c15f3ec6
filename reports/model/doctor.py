"""The answers of `doctor`."""

from dataclasses import dataclass
from enum import StrEnum

from unwind_audit.reports.model.recording import Recording


class Health(StrEnum):
    OK = "ok"
    WARN = "warn"
    FAIL = "fail"


@dataclass(frozen=True, slots=True)
class HealthCheck:
    id: str
    status: Health
    message: str
    fix: str = ""  # Empty only where the status is `ok`.


@dataclass(frozen=True, slots=True)
class Checkup:
    checks: list[HealthCheck]
    recording: Recording | None = None  # As `replay` describes it, if one was examined.

    def count(self, status: Health) -> int:
        return sum(check.status is status for check in self.checks)
