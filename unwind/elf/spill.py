"""Makes temporary files without a name, for what is too large to hold in memory."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from unwind_audit.errors import UnreadableInput
from unwind_audit.unwind.elf.blob import Blob, BytesBlob, FileBlob, SliceBlob

MORE_ROOM = "set TMPDIR to a directory with more room"


def temporary_file() -> BinaryIO:
    """Opens an unbuffered file with O_TMPFILE, so that no directory ever lists it."""
    import tempfile  # Slow to import, and seldom needed.

    return tempfile.TemporaryFile(dir=temporary_folder(), buffering=0)


def temporary_folder() -> str:
    import tempfile

    on_disk = not os.environ.get("TMPDIR") and os.access("/var/tmp", os.W_OK)  # /tmp is often memory.
    return "/var/tmp" if on_disk else tempfile.gettempdir()


class Spool:
    """Holds blobs in `room` bytes of memory, and the rest in one temporary file that ends with them."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._whole: FileBlob | None = None

    def add(self, pieces: Iterable[bytes | memoryview], size: int, what: str) -> Blob:
        if size <= self._room:
            self._room -= size
            return BytesBlob(b"".join(pieces))
        if self._whole is None:
            self._whole = spilled((), what).owning()
        with _naming(what):
            _write(self._whole.file, pieces)
            self._whole.size = self._whole.file.tell()
        return SliceBlob(self._whole, self._whole.size - size, size)


def spilled(pieces: Iterable[bytes | memoryview], what: str) -> FileBlob:
    with _naming(what), ExitStack() as on_error:
        file = on_error.enter_context(temporary_file())
        _write(file, pieces)
        on_error.pop_all()
        return FileBlob(file)


def _write(file: BinaryIO, pieces: Iterable[bytes | memoryview]) -> None:
    for piece in pieces:
        while piece:
            piece = piece[file.write(piece) :]


@contextmanager
def _naming(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"cannot hold {what} in a temporary file: {error.strerror or error}"
        raise UnreadableInput(message, MORE_ROOM) from error
