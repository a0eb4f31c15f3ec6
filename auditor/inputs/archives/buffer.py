"""Memory that holds one file after another, so that its pages are faulted in once and not for each file."""

import mmap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from unwind_audit.auditor.inputs.archives.stream import Piece
from unwind_audit.unwind.elf.blob import BytesBlob

SIZE = 128 << 20  # Only what has been written to takes memory.

_idle: list[mmap.mmap] = []  # More than one only where threads scan at the same time.


@contextmanager
def buffered(pieces: Iterable[Piece]) -> Iterator[BytesBlob]:
    """At most `SIZE` bytes, which cannot be read after the block."""
    try:
        memory = _idle.pop()
    except IndexError:
        memory = mmap.mmap(-1, SIZE, flags=mmap.MAP_PRIVATE)
        with suppress(OSError):  # A kernel without transparent huge pages.
            memory.madvise(mmap.MADV_HUGEPAGE)
    blob = BytesBlob(memory, 0)
    try:
        memory.seek(0)
        blob.size = sum(map(memory.write, pieces))
        yield blob
    finally:
        blob.size = 0
        _idle.append(memory)
