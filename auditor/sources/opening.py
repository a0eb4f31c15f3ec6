"""Opens the file that a Ref names, here or on a server."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import BinaryIO, TypeVar

from unwind_audit.auditor.inputs.refs import Ref
from unwind_audit.auditor.sources import checksums
from unwind_audit.errors import BadCopy, UnreadableInput

T = TypeVar("T")

MAX_FAILOVERS = 8
_STALE_METADATA = "fetch it again, or run createrepo_c if the change was meant"


def open_ref(ref: Ref) -> AbstractContextManager[BinaryIO]:
    """Opens a real file, or for a URL a stream that cannot seek.

    Where metadata gave a checksum or a size, the block raises if the file has another; for a URL, at its end.
    Closing the file inside the block gives up the rest of a download, and with it that check.
    """
    if ref.remote:
        from unwind_audit.auditor.sources.download import download

        return download(ref)
    return _open_local(ref)


def with_failover(read: Callable[[], T]) -> T:
    """Calls `read`, which opens refs, and again for as long as a bad copy leaves another to try."""
    for _ in range(MAX_FAILOVERS):
        with suppress(BadCopy):
            return read()
    return read()


def open_regular(path: str) -> BinaryIO:
    """Refuses a FIFO or a device, without blocking on it."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise UnreadableInput("not a regular file")
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except OSError as error:
        raise UnreadableInput(error.strerror or str(error)) from error
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):  # It was replaced just now.
        os.close(descriptor)
        raise UnreadableInput("not a regular file")
    return open(descriptor, "rb")


@contextmanager
def _open_local(ref: Ref) -> Iterator[BinaryIO]:
    if ref.checksum and not os.path.lexists(ref.location):
        raise UnreadableInput("the metadata lists it, but it is absent", _STALE_METADATA)
    with open_regular(ref.location) as file:
        if ref.checksum:
            _verify(file, ref.checksum)
        yield file


def _verify(file: BinaryIO, listed: str) -> None:
    try:
        found = checksums.of_file(file, listed)
        file.seek(0)
    except OSError as error:
        raise UnreadableInput(error.strerror or str(error)) from error
    if found != listed:
        raise UnreadableInput(checksums.mismatch(found, listed), _STALE_METADATA)
