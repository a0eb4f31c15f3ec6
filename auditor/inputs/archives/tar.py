"""Reads tar archives, such as a root file system, an image's layer or the two halves of a .deb."""

import os
import tarfile
from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import IO, Self, cast

from unwind_audit.auditor.inputs.archives.member import (
    Empty,
    File,
    HardLink,
    Member,
    SymbolicLink,
    check_member_count,
    installed_path,
)
from unwind_audit.auditor.inputs.archives.stream import CHUNK, Stream, damaged
from unwind_audit.errors import Error, LimitExceeded
from unwind_audit.text import decode_name

MAX_TAR_HEADER = 1 << 20  # Of one member, with its extensions.


class _Forward:
    """Presents a stream as the file that tarfile needs."""

    def __init__(self, stream: Stream, place: str) -> None:
        self._stream = stream
        self._place = place
        self.allowance: int | None = MAX_TAR_HEADER

    def tell(self) -> int:
        return self._stream.position

    def seek(self, offset: int) -> None:
        if offset < self.tell():
            raise damaged(f"a member of {self._place} has a negative size")
        self._stream.skip(offset - self.tell(), self._place)

    def seekable(self) -> bool:
        return True

    def read(self, size: int) -> bytes:
        if self.allowance is not None:
            self.allowance -= size
            if self.allowance < 0 or size < 0:
                raise LimitExceeded(
                    f"a header in {self._place} is over the limit of {MAX_TAR_HEADER:,} bytes"
                )
        return self._stream.read(size, self._place)


class _StrictInfo(tarfile.TarInfo):
    """Raises for a damaged header, which tarfile would take for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.InvalidHeaderError as error:  # type: ignore[attr-defined]
            raise tarfile.ReadError(str(error)) from error


def members(stream: Stream, place: str) -> Iterator[Member]:
    file = _Forward(stream, place)
    for info, archive in _infos(file, place):
        path = installed_path(os.fsencode(info.name))
        if info.issym():
            yield SymbolicLink(path, decode_name(os.fsencode(info.linkname)))
        elif info.islnk():
            yield HardLink(path, installed_path(os.fsencode(info.linkname)))
        elif info.issparse() and info.size > 0:
            file.allowance = None
            yield File(path, info.mode, info.size, Stream(_filled(archive, info)))
        elif info.isreg() and info.size > 0:
            yield File(path, info.mode, info.size, stream)
        elif info.isreg() or info.isdir():
            yield Empty(path, info.mode, info.isdir())
    for piece in stream.rest():
        if piece != bytes(len(piece)):
            raise damaged(f"{place} goes on after its end mark")


def _infos(file: _Forward, place: str) -> Iterator[tuple[tarfile.TarInfo, tarfile.TarFile]]:
    archive = None
    for number in count(1):
        check_member_count(number)
        file.allowance = MAX_TAR_HEADER
        try:
            archive = archive or tarfile.TarFile(fileobj=cast(IO[bytes], file), tarinfo=_StrictInfo)
            info = archive.next()
        except Error:
            raise
        except Exception as error:  # Odd extended headers raise all sorts.
            raise damaged(f"{place} has a damaged header before offset {file.tell():,}: {error}") from error
        if info is None:
            return
        archive.members.clear()  # type: ignore[attr-defined]
        yield info, archive


def _filled(archive: tarfile.TarFile, info: tarfile.TarInfo) -> Iterator[bytes]:
    """Yields the bytes of a sparse file, holes included."""
    try:
        if file := archive.extractfile(info):
            yield from iter(partial(file.read, CHUNK), b"")
    except Error:
        raise
    except Exception as error:
        raise damaged(f"the map of a sparse file is damaged: {error}") from error
