"""What this machine can lend to a recording."""

import os
from collections.abc import Iterator
from functools import cache

from unwind_audit.auditor.replay.trees import PathBlob
from unwind_audit.unwind.elf.blob import Blob, BytesBlob
from unwind_audit.unwind.perf.recording import RecordingInfo
from unwind_audit.unwind.perf.sample import Mapping


def build_id_cache() -> str:
    """Where `perf record` keeps a copy of each file that had samples."""
    return os.environ.get("PERF_BUILDID_DIR") or os.path.expanduser("~/.debug")


def own_mappings() -> Iterator[tuple[int, int, str]]:
    """The start, end and path of each named mapping of this process."""
    try:
        with open("/proc/self/maps", errors="surrogateescape") as maps:
            rows = [line.rstrip("\n").split(maxsplit=5) for line in maps]
    except OSError:
        return
    for row in rows:
        start, end = row[0].split("-")
        yield from ((int(start, 16), int(end, 16), path) for path in row[5:])


@cache
def own_vdso() -> Blob | None:
    for start, end, path in own_mappings():
        if path == "[vdso]":
            try:
                with open("/proc/self/mem", "rb", buffering=0) as memory:
                    return BytesBlob(os.pread(memory.fileno(), end - start, start))
            except OSError:
                break
    return None


def ran_this_kernel(info: RecordingInfo) -> bool:
    return (info.hostname, info.kernel_release) == (os.uname().nodename, os.uname().release)


def doubt_about(file: PathBlob, mapping: Mapping, info: RecordingInfo) -> str:
    """Why this host's file may not be the one that was mapped at its path, when no build-id can tell."""
    if info.hostname != os.uname().nodename and (info.hostname or not mapping.inode):
        return "the recording was made on another host" if info.hostname else "the recording names no host"
    if mapping.inode and (mapping.inode ^ file.status.st_ino) & 0xFFFF_FFFF:  # overlayfs adds high bits.
        return "it was replaced since, or the task ran in a container"
    try:
        if info.location and file.status.st_ctime > os.stat(info.location).st_mtime:
            return "it was changed after the recording"
    except OSError:
        pass
    return ""
