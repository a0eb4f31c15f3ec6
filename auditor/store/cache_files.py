"""Keeps the cache within its bound, and clears it.

Whoever reads a cached file holds it open or copies it, so any of them may be deleted at any moment.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from unwind_audit.auditor.system.process import positive_number
from unwind_audit.cache_folder import DEBUGINFOD, GUESTS, TEMPLATES, directory

SIZE_VARIABLE = "UNWIND_AUDIT_CACHE_MB"
MAX_CACHE_MB = 8000


def max_bytes() -> int:
    """Returns the bound of the database of facts, and equally of all the other files together."""
    return int(positive_number(SIZE_VARIABLE, MAX_CACHE_MB, "megabytes") * 1e6) // 2


def trim_cache() -> None:
    """Removes the files that were used longest ago, until the rest fit. Call it after storing one."""
    room = max_bytes()
    for path, status in sorted(_cached_files(), key=lambda file: file[1].st_mtime, reverse=True):
        if status.st_size <= room:
            room -= status.st_size
        else:
            with suppress(OSError):
                path.unlink()


def remove_files() -> None:
    """Removes all but the database. A folder stays if a run writes into it meanwhile."""
    for path, _status in _cached_files():
        path.unlink(missing_ok=True)
    for top in _folders():
        for folder, _, _ in os.walk(top, topdown=False):
            with suppress(OSError):
                os.rmdir(folder)


def files_below(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                yield Path(parent, name), os.lstat(os.path.join(parent, name))


def _cached_files() -> Iterator[tuple[Path, os.stat_result]]:
    return (file for folder in _folders() for file in files_below(folder))


def _folders() -> list[Path]:
    has_home = directory().is_absolute()
    return [directory() / name for name in (DEBUGINFOD, GUESTS, TEMPLATES) if has_home]
