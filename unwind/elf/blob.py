"""Gives random access to the bytes of a file, whether it is held in memory or too large for that."""

import os
import weakref
from mmap import mmap
from typing import BinaryIO, Self

from unwind_audit.errors import MalformedInput, UnreadableInput


class Blob:
    """Holds `size` bytes.

    Every read is checked, so that a bad offset in a file is an error and never wraps.
    """

    size: int

    def read(self, offset: int, size: int) -> bytes:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise MalformedInput(f"{size} bytes at offset {offset:#x} lie outside the {self.size}-byte file")
        return self._read(offset, size)

    def in_memory(self) -> bytes:
        """Returns all the bytes if that takes no copy, and otherwise none."""
        return b""

    def _read(self, offset: int, size: int) -> bytes:
        raise NotImplementedError


class BytesBlob(Blob):
    def __init__(self, data: bytes | mmap, size: int | None = None) -> None:
        """Holds `data`, or with `size` only so much of it."""
        self.data = data
        self.size = len(data) if size is None else size

    def in_memory(self) -> bytes:
        return self.data if isinstance(self.data, bytes) and len(self.data) == self.size else b""

    def _read(self, offset: int, size: int) -> bytes:
        return self.data[offset : offset + size]


class FileBlob(Blob):
    """Reads with pread: unlike mmap it adds nothing to resident memory, and survives a shrinking file."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.size = os.fstat(file.fileno()).st_size

    def owning(self) -> Self:
        """Closes the file when the blob is dropped."""
        weakref.finalize(self, self.file.close)
        return self

    def _read(self, offset: int, size: int) -> bytes:
        try:
            data = os.pread(self.file.fileno(), size, offset)
        except OSError as error:
            raise UnreadableInput(error.strerror or str(error)) from error
        if len(data) != size:
            raise UnreadableInput("the file shrank while it was being read")
        return data


class SliceBlob(Blob):
    """Reads a part of another blob, such as a member of a static archive."""

    def __init__(self, whole: Blob, offset: int, size: int) -> None:
        self.whole = whole
        self.offset = offset
        self.size = size

    def _read(self, offset: int, size: int) -> bytes:
        return self.whole.read(self.offset + offset, size)
