"""One answer of `doctor`."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

_LISTED = 5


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


def listed(names: Sequence[str], separator: str = ", ") -> str:
    more = [f"and {len(names) - _LISTED:,} more"] if len(names) > _LISTED else []
    return separator.join([*names[:_LISTED], *more])
