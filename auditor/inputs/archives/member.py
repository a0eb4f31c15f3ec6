"""Defines the members that every kind of archive yields."""

import mmap
import posixpath
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from unwind_audit.auditor.inputs.archives.stream import CHUNK, Piece, Stream
from unwind_audit.errors import LimitExceeded
from unwind_audit.rules.facts.package import PackageFacts
from unwind_audit.text import decode_name
from unwind_audit.unwind.elf.blob import Blob, BytesBlob
from unwind_audit.unwind.elf.spill import spilled

MAX_MEMBERS = 2_000_000
MAX_NAME = 4096
MAX_MEMBER_SIZE = 16 << 30  # Of one that we must hold, in memory or in a temporary file.
SPILL_ABOVE = 48 << 20  # Of the files that are held beyond their turn in the stream.
BUFFER_SIZE = 128 << 20  # Only what has been written to takes memory.

_idle: list[mmap.mmap] = []  # More than one only where threads scan at the same time.


@dataclass(slots=True)
class File:
    """Stands for a regular file, whose bytes are the next `size` of `stream` until the next member comes."""

    path: str
    mode: int
    size: int
    stream: Stream
    links: tuple[str, ...] = ()  # Of the hard links to it that will follow, those that are known by now.
    nested_in: str = ""  # The path of the inner archive that holds it, if there is one.

    def head(self, size: int) -> bytes:
        return self.stream.peek(min(size, self.size))

    def pieces(self) -> Iterator[Piece]:
        """Returns the contents for a caller that will hold them, unless they are too large."""
        if self.size > MAX_MEMBER_SIZE:
            raise LimitExceeded(f"{self.path} has {self.size:,} bytes; the limit is {MAX_MEMBER_SIZE:,}")
        return self.stream.pieces(self.size, self.path)

    @contextmanager
    def held(self) -> Iterator[Blob]:
        """Holds the contents until the block ends, in memory or else in a temporary file."""
        if self.size <= BUFFER_SIZE:
            with _buffered(self.pieces()) as held:
                yield held
        else:
            with (large := spilled(self.pieces(), self.path)).file:
                yield large


@dataclass(slots=True)
class HardLink:
    """Gives another name to a file that came before it."""

    path: str
    same_as: str


@dataclass(slots=True)
class SymbolicLink:
    path: str
    target: str


@dataclass(slots=True)
class Empty:
    """Stands for a directory, or for a regular file without bytes."""

    path: str
    mode: int
    is_directory: bool


Member = File | HardLink | SymbolicLink | Empty


@dataclass(slots=True)
class Archive:
    """Holds an open archive. Its last checks run when `members` ends, so only then is anything proved."""

    facts: PackageFacts  # What its header says. A tar archive may say it only among its members.
    members: Iterator[Member]


def stream_of_blob(blob: Blob) -> Stream:
    return Stream(blob.read(at, min(CHUNK, blob.size - at)) for at in range(0, blob.size, CHUNK))


def installed_path(name: bytes) -> str:
    """Returns `/usr/bin/ls` for `./usr/bin/ls`, `usr/bin/ls` and `/../usr/bin/ls` alike."""
    if len(name) > MAX_NAME:
        raise LimitExceeded(f"a member's name has {len(name):,} bytes; the limit is {MAX_NAME:,}")
    return posixpath.normpath("/" + decode_name(name).lstrip("/"))


def check_member_count(count: int) -> None:
    if count > MAX_MEMBERS:
        raise LimitExceeded(f"the archive has more members than the limit of {MAX_MEMBERS:,}")


@contextmanager
def _buffered(pieces: Iterable[Piece]) -> Iterator[BytesBlob]:
    """Holds the bytes until the block ends, in memory that is reused so that its pages fault only once."""
    try:
        memory = _idle.pop()
    except IndexError:
        memory = mmap.mmap(-1, BUFFER_SIZE, flags=mmap.MAP_PRIVATE)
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
