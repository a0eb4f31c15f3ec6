"""Settings that come from environment variables, so that worker processes have them too."""

import math
import os

from unwind_audit.errors import UsageError


def seconds(variable: str, default: float) -> float:
    text = os.environ.get(variable)
    if not text:
        return default
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise UsageError(f"{variable} is {text!r}", "it must be a positive number of seconds")
    return value
