"""Reads files of containers, and deleted files, through /proc while their process still runs."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress

from unwind_audit.auditor.inputs.root_directory import PathBlob, RootDirectory
from unwind_audit.auditor.system.process_maps import DELETED, MapsRow, read_maps
from unwind_audit.text import path_name
from unwind_audit.unwind.perf.sample import Mapping


def mappings_of(pid: int | str) -> Iterator[MapsRow]:
    """Yields the named mappings of a running process.

    There are none if it has ended, or is another user's.
    """
    with suppress(OSError):
        yield from (row._replace(path=path_name(row.path)) for row in read_maps(pid))


def mapped_files(mapping: Mapping) -> Iterator[PathBlob]:
    """Yields the very file of `mapping`, by each way that is open, if its process still has it
    mapped there.
    """
    path = mapping.path.removesuffix(DELETED)
    for row in mappings_of(mapping.pid):
        overlaps = row.start < mapping.end and mapping.start < row.end
        if overlaps and row.path.removesuffix(DELETED) == path and mapping.inode in (0, row.inode):
            # map_files opens only with CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE, the others for the owner.
            files = [
                _linked(f"/proc/{mapping.pid}/map_files/{row.start:x}-{row.end:x}"),
                _linked(f"/proc/{mapping.pid}/exe"),
                RootDirectory(f"/proc/{mapping.pid}/root").open(path),
            ]
            yield from (file for file in files if file and file.has_inode(row.inode))
            return


def inner_pid(pid: int) -> int:
    """Returns the process's number for itself, which differs in a container."""
    match = re.search(rb"^NSpid:.*\b(\d+)$", _read(pid, "status"), re.M)
    return int(match[1]) if match else pid


def _linked(link: str) -> PathBlob | None:
    try:
        status = os.stat(link)
    except OSError:
        return None
    return PathBlob(link, status) if stat.S_ISREG(status.st_mode) and os.access(link, os.R_OK) else None


def _read(pid: int | str, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""
