"""A forward-only stream of bytes that copies as little as it can."""

from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from unwind_audit.errors import MalformedInput, UnreadableInput

CHUNK = 1 << 17  # Small enough to stay in the processor's cache between reading, hashing and decompressing.
FETCH_AGAIN = "the file is damaged or its download was cut short; fetch it again"

Piece = bytes | memoryview


def damaged(message: str) -> MalformedInput:
    return MalformedInput(message, FETCH_AGAIN)


class Stream:
    """Each read names its `place`, for the error if the bytes run out there."""

    def __init__(self, chunks: Iterable[Piece]) -> None:
        self._chunks = iter(chunks)
        self._buffer = memoryview(b"")
        self._pulled = 0

    @property
    def position(self) -> int:
        return self._pulled - len(self._buffer)

    def peek(self, size: int) -> bytes:
        """The next bytes, which stay unread. Fewer than `size` only at the end."""
        while len(self._buffer) < size and (chunk := self._pull()):
            self._buffer = memoryview(b"".join((self._buffer, chunk)) if self._buffer else chunk)
        return bytes(self._buffer[:size])

    def read(self, size: int, place: str) -> bytes:
        buffer = self._buffer
        if size <= len(buffer):
            self._buffer = buffer[size:]
            return bytes(buffer[:size])
        return b"".join(self.pieces(size, place))

    def skip(self, size: int, place: str) -> None:
        if size <= len(self._buffer):
            self._buffer = self._buffer[size:]
            return
        for _ in self.pieces(size, place):
            pass

    def pieces(self, size: int, place: str) -> Iterator[Piece]:
        """Exactly `size` bytes."""
        while size:
            piece = self.some(size)
            if not piece:
                raise damaged(f"the data ends inside {place}")
            size -= len(piece)
            yield piece

    def some(self, most: int = CHUNK) -> Piece:
        """What is at hand. Empty only at the end."""
        buffer = self._buffer or memoryview(self._pull())
        self._buffer = buffer[most:]
        return buffer[:most]

    def rest(self) -> Iterator[Piece]:
        while piece := self.some():
            yield piece

    def drain(self) -> None:
        for _ in self.rest():
            pass

    def unread(self, data: bytes) -> None:
        self._buffer = memoryview(b"".join((data, self._buffer)))

    def _pull(self) -> Piece:
        for chunk in self._chunks:
            if chunk:
                self._pulled += len(chunk)
                return chunk
        return b""


def chunks_of(file: BinaryIO, size: int = CHUNK) -> Iterator[bytes]:
    try:
        while chunk := file.read(size):
            yield chunk
    except OSError as error:
        raise UnreadableInput(error.strerror or str(error)) from error


def watched(chunks: Iterable[Piece], *watchers: Callable[[Piece], object]) -> Iterator[Piece]:
    """Shows each chunk to every watcher, such as a hash's `update`, on its way."""
    for chunk in chunks:
        for watcher in watchers:
            watcher(chunk)
        yield chunk
