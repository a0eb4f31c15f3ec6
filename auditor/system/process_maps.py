"""Reads what a running process has mapped."""

import os
from collections.abc import Iterator
from typing import NamedTuple

DELETED = " (deleted)"  # Ends the path of a file that was deleted or replaced.


class MapsRow(NamedTuple):
    """Holds a line of /proc/PID/maps."""

    start: int
    end: int
    inode: int
    path: str
    executable: bool


def read_maps(pid: int | str) -> Iterator[MapsRow]:
    """Yields the named mappings of a process. Raises OSError if it has ended, or is another user's."""
    with open(f"/proc/{pid}/maps", "rb") as file:
        lines = file.read().split(b"\n")
    for line in filter(None, lines):
        span, permissions, _, _, inode, *path = line.split(maxsplit=5)
        start, end = span.split(b"-")
        if path:
            yield MapsRow(int(start, 16), int(end, 16), int(inode), os.fsdecode(path[0]), b"x" in permissions)
