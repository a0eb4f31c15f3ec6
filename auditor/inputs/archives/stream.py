"""Reads and decompresses bytes in one forward pass, with as few copies as it can."""

import bz2
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, Protocol

from unwind_audit.errors import LimitExceeded, MalformedInput, UnreadableInput
from unwind_audit.frozen import frozen
from unwind_audit.zstd import zstd

CHUNK = 1 << 17  # Small enough to stay in the processor's cache between reading, hashing and decompressing.
FETCH_AGAIN = "the file is damaged or its download was cut short; fetch it again"

Piece = bytes | memoryview


def damaged(message: str) -> MalformedInput:
    return MalformedInput(message, FETCH_AGAIN)


class Stream:
    """Reads bytes forward only. Each read names its `place`, for the error if the bytes run out there."""

    def __init__(self, chunks: Iterable[Piece]) -> None:
        self._chunks = iter(chunks)
        self._buffer = memoryview(b"")
        self._pulled = 0

    @property
    def position(self) -> int:
        return self._pulled - len(self._buffer)

    def peek(self, size: int) -> bytes:
        """Returns the next bytes and leaves them unread. They are fewer than `size` only at the end."""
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
        """Yields exactly `size` bytes, in pieces."""
        while size:
            piece = self.some(size)
            if not piece:
                raise damaged(f"the data ends inside {place}")
            size -= len(piece)
            yield piece

    def some(self, most: int = CHUNK) -> Piece:
        """Returns the bytes that are at hand, which are none only at the end."""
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


MAX_EXPANSION_RATIO = 1000
MAX_EXPANSION_AT_ANY_RATIO = 5 << 30  # Packages ship disk images that are nearly all zeros.
MAX_WINDOW_LOG = 30


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: Piece, max_length: int, /) -> bytes: ...


class _Gzip:
    """Gives zlib's decompressor the interface of the other three."""

    def __init__(self) -> None:
        self._zlib = zlib.decompressobj(16 + zlib.MAX_WBITS)
        self.eof = False
        self.needs_input = True
        self.unused_data = b""

    def decompress(self, data: Piece, max_length: int, /) -> bytes:
        expanded = self._zlib.decompress(data or self._zlib.unconsumed_tail, max_length)
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        self.needs_input = len(expanded) < max_length and not self._zlib.unconsumed_tail
        return expanded


@frozen
class Codec:
    name: str
    magics: tuple[bytes, ...]
    start: Callable[[], _Decompressor]


def _zstd() -> _Decompressor:
    return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: MAX_WINDOW_LOG})


def _lzma() -> _Decompressor:
    return lzma.LZMADecompressor(memlimit=(1 << MAX_WINDOW_LOG) + (1 << 20))


_ZSTD_SKIPPABLE = tuple(bytes([0x50 + n]) + b"\x2a\x4d\x18" for n in range(16))
_CODECS = (
    Codec("zstd", (b"\x28\xb5\x2f\xfd", *_ZSTD_SKIPPABLE), _zstd),
    Codec("xz", (b"\xfd7zXZ\0",), _lzma),
    Codec("gzip", (b"\x1f\x8b\x08",), _Gzip),
    Codec("bzip2", tuple(b"BZh%d" % level for level in range(1, 10)), bz2.BZ2Decompressor),
    Codec("lzma", (b"\x5d\0\0",), _lzma),
)


def codec_of(head: bytes) -> Codec | None:
    return next((codec for codec in _CODECS if head.startswith(codec.magics)), None)


def decompressed(source: Stream, place: str, chunk: int = CHUNK) -> Stream:
    """Expands the rest of `source`, which may also be plain.

    Only reading to the end checks the codec's checksum.
    """
    codec = codec_of(source.peek(8))
    return Stream(_limited(_expand(codec, source, place, chunk), source, place) if codec else source.rest())


def _expand(codec: Codec, source: Stream, place: str, chunk: int) -> Iterator[bytes]:
    while True:  # Parallel compressors write many frames, one after the other.
        frame = codec.start()
        while not frame.eof:
            data: Piece = b""
            if frame.needs_input and not (data := source.some()):
                raise damaged(f"{place} is cut short: its {codec.name} stream has no end")
            try:
                expanded = frame.decompress(data, chunk)
            except (zstd.ZstdError, lzma.LZMAError, zlib.error, OSError, EOFError) as error:
                raise damaged(f"{place} does not decompress as {codec.name}: {error}") from error
            yield expanded
        source.unread(frame.unused_data)
        if not _skip_zeros(source):
            return


def _skip_zeros(source: Stream) -> bool:
    """Skips the padding that xz and tape archives allow after a frame, and tells whether more follows."""
    while source.peek(1) == b"\0":
        source.unread(bytes(source.some()).lstrip(b"\0"))
    return bool(source.peek(1))


def _limited(chunks: Iterator[bytes], source: Stream, place: str) -> Iterator[bytes]:
    total = 0
    for chunk in chunks:
        total += len(chunk)
        if total > MAX_EXPANSION_AT_ANY_RATIO:
            check_expansion(total, source.position, place)
        yield chunk


def check_expansion(expanded: int, compressed: int, place: str) -> None:
    if expanded > max(MAX_EXPANSION_AT_ANY_RATIO, MAX_EXPANSION_RATIO * compressed):
        raise LimitExceeded(
            f"{place} expands from {compressed:,} to {expanded:,} bytes; "
            f"the limit is {MAX_EXPANSION_RATIO:,} times its size"
        )
