"""Says where files are kept between runs."""

import os
from pathlib import Path

# Beside the database of facts.
DEBUGINFOD = "debuginfod"
GUESTS = "guests"
TEMPLATES = "templates"


def directory() -> Path:
    base = os.environ.get("XDG_CACHE_HOME", "")
    return Path(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "unwind-audit")
