"""Opens a Ref as an archive or as one file."""

import hashlib
import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from urllib.parse import unquote, urlsplit

from unwind_audit.auditor.inputs.archives.formats import open_archive
from unwind_audit.auditor.inputs.archives.member import MAX_MEMBER_SIZE, SPILL_ABOVE, Archive
from unwind_audit.auditor.inputs.archives.stream import Piece, Stream, chunks_of, watched
from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.auditor.sources.opening import open_ref
from unwind_audit.errors import LimitExceeded
from unwind_audit.text import path_name
from unwind_audit.unwind.elf.blob import Blob, BytesBlob, FileBlob
from unwind_audit.unwind.elf.spill import spilled

_SHA256 = "sha256:"
_READ_IN_PLACE_ABOVE = 4 << 20  # A smaller local file is not worth a descriptor.


def file_name(ref: Ref) -> str:
    return path_name(posixpath.basename(unquote(urlsplit(ref.location).path) if ref.remote else ref.location))


class Digest:
    """Of a whole file. Where the Ref has one, `open_ref` proves it, and nothing is hashed twice."""

    def __init__(self, ref: Ref) -> None:
        self._known = ref.checksum if ref.checksum.startswith(_SHA256) else ""
        self._hash = None if self._known else hashlib.sha256()

    def update(self, piece: Piece) -> None:
        if self._hash:
            self._hash.update(piece)

    def give_up(self) -> None:
        """The rest of the file will not be read."""
        self._hash = None

    def __str__(self) -> str:
        return self._known or (_SHA256 + self._hash.hexdigest() if self._hash else "")


@contextmanager
def archive_of(ref: Ref, digest: Digest | None = None, *, code_only: bool = False) -> Iterator[Archive]:
    """With `code_only`, a package that its header clears has no members."""
    with open_ref(ref) as file:
        stream = Stream(watched(chunks_of(file), *([digest.update] if digest else [])))
        archive = open_archive(ref.kind, stream, file_name(ref))
        if code_only and ref.kind is Kind.RPM:
            from unwind_audit.auditor.scan.clearing import clear  # Brings in rpmfile.

            if clear(archive, ref, file.close):
                archive = Archive(replace(archive.facts, cleared_by_header=True), iter(()))
        yield archive
        if not file.closed:
            stream.drain()
        elif digest:
            digest.give_up()


def blob_of(ref: Ref, *digests: Digest) -> Blob:
    """The whole of a loose file."""
    with open_ref(ref) as file:
        chunks = _bounded(watched(chunks_of(file), *(digest.update for digest in digests)))
        if not ref.remote and os.fstat(file.fileno()).st_size > _READ_IN_PLACE_ABOVE:
            if digests:
                Stream(chunks).drain()
            return FileBlob(open(os.dup(file.fileno()), "rb")).owning()
        held, size = [], 0
        for chunk in chunks:
            held.append(chunk)
            if (size := size + len(chunk)) > SPILL_ABOVE:
                return spilled(chain(held, chunks), "the file").owning()
        return BytesBlob(b"".join(held))


def _bounded(chunks: Iterator[Piece]) -> Iterator[Piece]:
    size = 0
    for chunk in chunks:
        if (size := size + len(chunk)) > MAX_MEMBER_SIZE:
            raise LimitExceeded(f"the file is larger than the limit of {MAX_MEMBER_SIZE:,} bytes")
        yield chunk
