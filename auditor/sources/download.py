"""Reads a remote file as one unbroken, verified stream."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO

from unwind_audit.auditor.inputs.refs import Ref
from unwind_audit.auditor.sources import checksums, web
from unwind_audit.auditor.sources.urls import on_mirrors
from unwind_audit.errors import BadCopy, LimitExceeded, MalformedInput, UnreadableInput

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MAX_DOWNLOAD_BYTES = 64 << 30
MAX_BREAKS = 32  # Of one download; or web.MAX_ROUNDS in a row that bring nothing new.
MAX_COPIES = 4  # Tried before a checksum mismatch is final. A file without mirrors is tried twice.
_CHUNK = 1 << 18

_bad_copies: dict[str, list[str]] = {}  # By location: the URLs that sent something else.


@contextmanager
def download(ref: Ref) -> Iterator[BinaryIO]:
    """Opens a remote file. What the block leaves unread is verified too, unless it closes the file."""
    with _Stream(ref) as stream:
        reader = io.BufferedReader(stream, _CHUNK)
        try:
            yield reader
        except MalformedInput:
            if ref.checksum:  # The reader met the damage first; another mirror may not have it.
                stream.finish()
            raise
        stream.finish()


class _Stream(io.RawIOBase):
    """Resumes where a connection broke, on any mirror."""

    def __init__(self, ref: Ref) -> None:
        self._ref = ref
        self._urls = on_mirrors(ref.location, ref.mirrors)
        self._reply: web.Reply | None = None
        self._position = 0
        self._repeated = 0  # Bytes that we have, which a server without ranges is about to send again.
        self._size = ref.size or None
        self._revision = ""
        self._digest = checksums.hasher(ref.checksum)
        self._senders: list[str] = []
        self._breaks: list[int] = []  # Their positions.
        self._ended = False
        self._failure: UnreadableInput | None = None

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer).cast("B")
        data = self._next(len(view)) if len(view) else b""
        view[: len(data)] = data
        return len(data)

    def finish(self) -> None:
        while not self.closed and self._next(_CHUNK):
            pass

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _next(self, size: int) -> bytes:
        if self._failure:  # Even if the reader caught it the first time.
            raise self._failure
        try:
            return b"" if self._ended else self._verified(self._receive(size))
        except UnreadableInput as error:
            self._failure = error
            raise

    def _verified(self, data: bytes) -> bytes:
        self._position += len(data)
        self._digest.update(data)
        if self._position > MAX_DOWNLOAD_BYTES:
            raise LimitExceeded(f"the download is longer than {MAX_DOWNLOAD_BYTES >> 30} GiB")
        if self._size is not None and self._position > self._size:
            raise self._bad_copy(f"it is longer than the {self._size:,} bytes that were announced")
        if not data:
            self._ended = True
            if self._ref.checksum not in ("", found := checksums.spelled(self._digest)):
                raise self._bad_copy(checksums.mismatch(found, self._ref.checksum))
        return data

    def _receive(self, size: int) -> bytes:
        while True:
            reply = self._reply or self._connect()
            try:
                while self._repeated and (data := reply.read(min(self._repeated, _CHUNK))):
                    self._repeated -= len(data)
                data = b"" if self._repeated else reply.read(size)
            except web.BROKEN as error:
                cause = web.describe(error)
            else:
                if data or (not self._repeated and self._size in (None, self._position)):
                    return data
                cause = "the reply ended early"
            if self._position == self._size:
                return b""
            self._note_break(cause)

    def _note_break(self, cause: str) -> None:
        self._hang_up()
        web.blame(self._senders[-1])
        self._breaks.append(self._position)
        fruitless = self._breaks.count(self._position)
        if fruitless >= web.MAX_ROUNDS or len(self._breaks) >= MAX_BREAKS:
            message = f"{cause} after {self._position:,} bytes (tried {len(self._breaks)} times)"
            raise UnreadableInput(message, "run again to resume")
        web.pause(fruitless)

    def _connect(self) -> web.Reply:
        untried = [url for url in self._urls if url not in _bad_copies.get(self._ref.location, ())]
        headers = {"Range": f"bytes={self._position}-"} if self._position else None
        url, reply = web.request(untried or self._urls, headers=headers, access=self._ref.access)
        self._senders.append(url)
        self._reply = reply
        partial = reply.status == 206
        if partial and not reply.headers.get("Content-Range", "").startswith(f"bytes {self._position}-"):
            raise self._bad_copy("the server sent another part of it than was asked for")
        self._repeated = 0 if partial else self._position
        revision = reply.revision
        if self._position and not self._ref.checksum and self._revision not in ("", revision):
            raise self._bad_copy("it changed on the server during the download")
        self._revision = revision
        if not partial and (size := reply.length) is not None:
            if self._size not in (None, size):
                raise self._bad_copy(f"it has {size:,} bytes, but {self._size:,} were announced")
            self._size = size
        return self._reply

    def _hang_up(self) -> None:
        if self._reply:
            self._reply.close()
            self._reply = None

    def _bad_copy(self, message: str) -> UnreadableInput:
        tried = _bad_copies.setdefault(self._ref.location, [])
        tried.append(self._senders[0])
        web.blame(self._senders[0])
        if len(tried) < min(MAX_COPIES, max(2, len(self._urls))):
            return BadCopy(message)
        del _bad_copies[self._ref.location]
        return UnreadableInput(message, "the server's copy is damaged, or newer than its metadata")
