"""Random access to debug sections, which can be larger than the memory that a worker may use."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import ExitStack

from unwind_audit.errors import LimitExceeded, MalformedInput, UnreadableInput
from unwind_audit.unwind.blob import Blob, BytesBlob, FileBlob, SliceBlob
from unwind_audit.unwind.elf import SHF_COMPRESSED, Elf, Section
from unwind_audit.zstd import zstd

MAX_EXPANDED_IN_MEMORY = 32 << 20  # A larger section is expanded into an unnamed temporary file.
MAX_EXPANSION_RATIO = 200  # Of such a section. Real DWARF shrinks to between a half and a twentieth.

_CHUNK = 1 << 20
_ELFCOMPRESS_ZLIB = 1
_ELFCOMPRESS_ZSTD = 2


class DebugSections(ExitStack):
    """Expands each section of a file at most once. Closing it drops the temporary files."""

    def __init__(self, elf: Elf) -> None:
        super().__init__()
        self.elf = elf
        self._blobs: dict[str, Blob] = {}

    def __getitem__(self, name: str) -> Blob:
        """Empty if there is no such section."""
        if name not in self._blobs:
            section = self.elf.section(name)
            self._blobs[name] = self._open(section) if section else BytesBlob(b"")
        return self._blobs[name]

    def _open(self, section: Section) -> Blob:
        name = section.name
        if section.offset + section.size > self.elf.blob.size:
            raise MalformedInput(f"section {name} ends past the end of the file")
        stored = SliceBlob(self.elf.blob, section.offset, section.size)
        method, size, start = self._compression(section, stored.read(0, min(24, stored.size)))
        if not start:
            return stored
        if size <= MAX_EXPANDED_IN_MEMORY:
            return BytesBlob(self.elf.contents(section))
        if size > MAX_EXPANSION_RATIO * stored.size:
            raise LimitExceeded(f"section {name} expands to more than {MAX_EXPANSION_RATIO} times its size")
        if method not in (_ELFCOMPRESS_ZLIB, _ELFCOMPRESS_ZSTD):
            raise MalformedInput(f"section {name} is compressed by unknown method {method}")
        expand = _expand_zlib if method == _ELFCOMPRESS_ZLIB else _expand_zstd
        return self._spill(name, expand(_chunks(stored, start)), size)

    def _compression(self, section: Section, head: bytes) -> tuple[int, int, int]:
        """The method, the expanded size, and where the compressed stream starts: 0 if there is none."""
        if section.flags & SHF_COMPRESSED:
            header = struct.Struct(self.elf.order + ("I4xQ8x" if self.elf.word_size == 8 else "II4x"))
            method, size = header.unpack_from(head.ljust(header.size, b"\0"))
            return method, size, header.size
        if section.name.startswith(".zdebug") and head.startswith(b"ZLIB"):
            return _ELFCOMPRESS_ZLIB, int.from_bytes(head[4:12], "big"), 12
        return 0, section.size, 0

    def _spill(self, name: str, chunks: Iterator[bytes], size: int) -> Blob:
        import tempfile  # Slow to import, and seldom needed.

        written = 0
        try:
            file = self.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
            for chunk in chunks:
                written += len(chunk)
                if written > size:
                    break
                while chunk:
                    chunk = chunk[file.write(chunk) :]
        except (zlib.error, zstd.ZstdError) as error:
            raise MalformedInput(f"section {name} does not decompress: {error}") from error
        except OSError as error:
            hint = "set TMPDIR to a directory with more space"
            raise UnreadableInput(f"cannot expand section {name}: {error.strerror}", hint) from error
        if written != size:
            raise MalformedInput(f"section {name} does not expand to the {size:,} bytes that it declares")
        return FileBlob(file)


def _chunks(blob: Blob, start: int) -> Iterator[bytes]:
    for offset in range(start, blob.size, _CHUNK):
        yield blob.read(offset, min(_CHUNK, blob.size - offset))


def _expand_zlib(chunks: Iterator[bytes]) -> Iterator[bytes]:
    stream = zlib.decompressobj()
    for chunk in chunks:
        while chunk and not stream.eof:
            yield stream.decompress(chunk, _CHUNK)
            chunk = stream.unconsumed_tail
    yield stream.flush()


def _expand_zstd(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """lld and mold compress a section in parallel, as many frames."""
    frame = zstd.ZstdDecompressor()
    for chunk in chunks:
        while chunk or not frame.needs_input:
            yield frame.decompress(chunk, _CHUNK)
            chunk = b""
            if frame.eof:
                chunk, frame = frame.unused_data, zstd.ZstdDecompressor()
