"""Finds on this machine the files that a recording names."""

import os
from functools import cache

from unwind_audit.auditor.inputs.owners import Owners
from unwind_audit.auditor.inputs.root_directory import PathBlob, RootDirectory
from unwind_audit.auditor.replay.processes import mappings_of
from unwind_audit.unwind.elf.blob import Blob, BytesBlob
from unwind_audit.unwind.perf.recording import RecordingInfo
from unwind_audit.unwind.perf.sample import Mapping


class Host:
    """Gives this machine's files. If it is not `searched` it gives nothing, and opens no recorded path."""

    def __init__(self, searched: bool) -> None:
        self._searched = searched
        self.roots = [RootDirectory("/")] if searched else []
        self.owners = Owners()  # Of the files that were found, also under a sysroot.
        # Where `perf record` keeps a copy of each file that had samples.
        cache = os.environ.get("PERF_BUILDID_DIR") or os.path.expanduser("~/.debug")
        self.build_id_caches = [RootDirectory(cache)] if searched else []

    def open(self, path: str) -> PathBlob | None:
        return self.roots[0].open(path) if self._searched else None

    def vdso(self) -> Blob | None:
        return own_vdso() if self._searched else None

    def may_have_recorded(self, info: RecordingInfo) -> bool:
        """Tells whether the process ids in the recording may be this host's."""
        return self._searched and info.hostname in ("", os.uname().nodename)

    def roots_of(self, pid: int, info: RecordingInfo) -> list[RootDirectory]:
        """Returns the file system as a recorded process sees it, while it runs."""
        return [RootDirectory(f"/proc/{pid}/root")] if self.may_have_recorded(info) else []


@cache
def own_vdso() -> Blob | None:
    for row in mappings_of("self"):
        if row.path == "[vdso]":
            try:
                with open("/proc/self/mem", "rb", buffering=0) as memory:
                    return BytesBlob(os.pread(memory.fileno(), row.end - row.start, row.start))
            except OSError:
                break
    return None


def ran_this_kernel(info: RecordingInfo) -> bool:
    return (info.hostname, info.kernel_release) == (os.uname().nodename, os.uname().release)


def doubt_about(file: PathBlob, mapping: Mapping, info: RecordingInfo) -> str:
    """Says why this host's file may not be the one that was mapped, where no build-id can tell."""
    if info.hostname != os.uname().nodename and (info.hostname or not mapping.inode):
        return "the recording was made on another host" if info.hostname else "the recording names no host"
    if mapping.inode and not file.has_inode(mapping.inode):
        return "it was replaced since, or the task ran in a container"
    try:
        if info.location and file.status.st_ctime > os.stat(info.location).st_mtime:
            return "it was changed after the recording"
    except OSError:
        pass
    return ""
