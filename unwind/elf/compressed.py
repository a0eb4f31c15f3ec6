"""Expands compressed ELF sections."""

import zlib
from collections.abc import Iterator

from unwind_audit.errors import MalformedInput
from unwind_audit.frozen import frozen
from unwind_audit.unwind.elf.blob import Blob
from unwind_audit.zstd import zstd

ELFCOMPRESS_ZLIB = 1
ELFCOMPRESS_ZSTD = 2
_CHUNK = 1 << 20


@frozen
class Compressed:
    name: str
    method: int
    size: int  # Once expanded, as the section declares it.
    stream: Blob

    def expand(self) -> Iterator[bytes]:
        """Yields exactly `size` bytes, a chunk at a time."""
        if self.method not in (ELFCOMPRESS_ZLIB, ELFCOMPRESS_ZSTD):
            raise MalformedInput(f"section {self.name} is compressed by unknown method {self.method}")
        stream = self.stream
        chunks = (stream.read(at, min(_CHUNK, stream.size - at)) for at in range(0, stream.size, _CHUNK))
        left = self.size
        try:
            for chunk in _expand_zlib(chunks) if self.method == ELFCOMPRESS_ZLIB else _expand_zstd(chunks):
                if (left := left - len(chunk)) < 0:
                    break
                yield chunk
        except (zlib.error, zstd.ZstdError) as error:
            raise MalformedInput(f"section {self.name} does not decompress: {error}") from error
        if left:
            raise MalformedInput(
                f"section {self.name} does not expand to the {self.size:,} bytes that it declares"
            )


def _expand_zlib(chunks: Iterator[bytes]) -> Iterator[bytes]:
    stream = zlib.decompressobj()
    for chunk in chunks:
        while chunk and not stream.eof:
            yield stream.decompress(chunk, _CHUNK)
            chunk = stream.unconsumed_tail
    yield stream.flush()


def _expand_zstd(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Expands each frame in turn. lld and mold compress a section in parallel, as many frames."""
    frame = zstd.ZstdDecompressor()
    for chunk in chunks:
        while chunk or not frame.needs_input:
            yield frame.decompress(chunk, _CHUNK)
            chunk = b""
            if frame.eof:
                chunk, frame = frame.unused_data, zstd.ZstdDecompressor()
