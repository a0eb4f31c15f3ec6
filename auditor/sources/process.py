"""Lists the files whose code a running process has mapped."""

import os
from contextlib import suppress

from unwind_audit.auditor.inputs import triage
from unwind_audit.auditor.inputs.refs import Kind, Listing, Ref
from unwind_audit.auditor.sources.opening import open_regular
from unwind_audit.auditor.system.process_maps import DELETED, MapsRow, read_maps
from unwind_audit.errors import UnreadableInput
from unwind_audit.text import path_name

_AS_ITS_USER = "run the audit as root, or as the user of the process"
_NOT_FILES = ("/memfd:", "/dev/", "/SYSV", "/anon_hugepage", "//anon")


def list_process(pid: str) -> Listing:
    """Lists the very files that are mapped, also in a container and after an upgrade has deleted them."""
    try:
        rows = {(row.path, row.inode): row for row in read_maps(pid) if row.executable and row.path[0] == "/"}
    except (FileNotFoundError, ProcessLookupError):
        raise UnreadableInput("there is no such process") from None
    except OSError as error:
        raise UnreadableInput(
            f"cannot read the mappings of the process: {error.strerror}", _AS_ITS_USER
        ) from error
    listing = Listing()
    for row in rows.values():
        with listing.problems.noting(row.path):
            listing.refs += _mapped_file(pid, row)
    return listing


def _mapped_file(pid: str, row: MapsRow) -> list[Ref]:
    # map_files opens only with CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE.
    by_path = [] if row.path.endswith(DELETED) else [row.path, f"/proc/{pid}/root{row.path}"]
    for location in (*by_path, f"/proc/{pid}/exe", f"/proc/{pid}/map_files/{row.start:x}-{row.end:x}"):
        with suppress(UnreadableInput), open_regular(location) as file:
            status = os.fstat(file.fileno())
            if (status.st_ino ^ row.inode) & 0xFFFF_FFFF:  # overlayfs adds high bits.
                continue
            if triage.kind_of(row.path, file.read(triage.HEAD_SIZE)) is not Kind.ELF:
                return []  # Code that a runtime generated.
            label = "" if location in by_path else f"/proc/{pid}/root{path_name(row.path)}"
            return [Ref(location, Kind.ELF, size=status.st_size, label=label)]
    if row.path.startswith(_NOT_FILES):
        return []
    hint = "restart the process, or run the audit as root" if row.path.endswith(DELETED) else _AS_ITS_USER
    raise UnreadableInput(f"process {pid} has mapped this file, but it cannot be opened", hint)
