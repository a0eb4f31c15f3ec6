"""Temporary files without a name, for what is too large to hold in memory."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from typing import BinaryIO

from unwind_audit.errors import UnreadableInput
from unwind_audit.unwind.elf.blob import FileBlob

MORE_ROOM = "set TMPDIR to a directory with more room"


def temporary_file() -> BinaryIO:
    """Unbuffered. The kernel opens it with O_TMPFILE, so no directory ever lists it."""
    import tempfile  # Slow to import, and seldom needed.

    return tempfile.TemporaryFile(dir=temporary_folder(), buffering=0)


def temporary_folder() -> str:
    import tempfile

    on_disk = not os.environ.get("TMPDIR") and os.access("/var/tmp", os.W_OK)  # /tmp is often memory.
    return "/var/tmp" if on_disk else tempfile.gettempdir()


def spilled(pieces: Iterable[bytes | memoryview], what: str) -> FileBlob:
    try:
        with ExitStack() as on_error:
            file = on_error.enter_context(temporary_file())
            for piece in pieces:
                while piece:
                    piece = piece[file.write(piece) :]
            on_error.pop_all()
            return FileBlob(file)
    except OSError as error:
        message = f"cannot hold {what} in a temporary file: {error.strerror or error}"
        raise UnreadableInput(message, MORE_ROOM) from error
