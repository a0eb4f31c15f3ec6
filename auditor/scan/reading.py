"""Opens an input as an archive or as one file, and reads its members again for later stages."""

import hashlib
import os
import posixpath
import shutil
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from urllib.parse import unquote, urlsplit

from unwind_audit.auditor.inputs import triage
from unwind_audit.auditor.inputs.archives.formats import ARCHIVE_KINDS, ZIP_KINDS, open_archive, open_held
from unwind_audit.auditor.inputs.archives.member import (
    MAX_MEMBER_SIZE,
    SPILL_ABOVE,
    Archive,
    File,
    HardLink,
    Member,
    stream_of_blob,
)
from unwind_audit.auditor.inputs.archives.nesting import DamagedArchive, with_nested
from unwind_audit.auditor.inputs.archives.stream import Piece, Stream, chunks_of, watched
from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.auditor.sources.opening import open_ref, with_failover
from unwind_audit.auditor.system.files import replacing
from unwind_audit.errors import LimitExceeded, OutputError, UnreadableInput
from unwind_audit.rules.facts.package import NESTING_MARK, PackageFacts, PackageKind
from unwind_audit.text import path_name
from unwind_audit.unwind.elf.blob import Blob, BytesBlob, FileBlob
from unwind_audit.unwind.elf.spill import MORE_ROOM, Spool, spilled, temporary_folder

_SHA256 = "sha256:"
_READ_IN_PLACE_ABOVE = 4 << 20  # A smaller local file is not worth a descriptor.


def file_name(ref: Ref) -> str:
    path = unquote(urlsplit(ref.location).path) if ref.remote else ref.label or ref.location
    return path_name(posixpath.basename(path))


def loose_package(ref: Ref) -> PackageFacts:
    """Returns the package that a loose file stands as, without its contents."""
    name = file_name(ref)
    return PackageFacts(PackageKind.FILE, name, "", source=name, input=ref.shown, root=path_name(ref.root))


class Digest:
    """Hashes a whole file, unless the Ref has its digest, which `open_ref` then proves."""

    def __init__(self, ref: Ref) -> None:
        self._known = ref.checksum if ref.checksum.startswith(_SHA256) else ""
        self._hash = None if self._known else hashlib.sha256()

    def update(self, piece: Piece) -> None:
        if self._hash:
            self._hash.update(piece)

    def give_up(self) -> None:
        """Drops the digest, because the rest of the file will not be read."""
        self._hash = None

    def __str__(self) -> str:
        return self._known or (_SHA256 + self._hash.hexdigest() if self._hash else "")


@contextmanager
def archive_of(ref: Ref, digest: Digest | None = None, *, code_only: bool = False) -> Iterator[Archive]:
    """Opens an archive. With `code_only`, an RPM whose header shows no code has no members."""
    if ref.kind in ZIP_KINDS:
        blob = blob_of(ref, *([digest] if digest else []))
        if ref.is_installed:
            yield Archive(loose_package(ref), iter([File(ref.shown, 0o644, blob.size, stream_of_blob(blob))]))
        else:
            yield open_held(ref.kind, blob, file_name(ref))
    elif ref.kind is Kind.IMAGE:
        from unwind_audit.auditor.sources.images import open_image

        if digest:
            digest.give_up()
        yield open_image(ref)
    else:
        with _streamed(ref, digest, code_only) as archive:
            yield archive


def all_members(ref: Ref, archive: Archive) -> Iterator[Member | DamagedArchive]:
    """Yields the archive's members and those of the archives in it.

    Nobody can unpack a package that was left in an image and name it instead, so there those are opened too.
    """
    return with_nested(archive.members, packages=ref.kind is Kind.IMAGE)


@contextmanager
def _streamed(ref: Ref, digest: Digest | None, code_only: bool) -> Iterator[Archive]:
    with open_ref(ref) as file:
        stream = Stream(watched(chunks_of(file), *([digest.update] if digest else [])))
        archive = open_archive(ref.kind, stream, file_name(ref))
        if code_only and ref.kind is Kind.RPM:
            from unwind_audit.auditor.scan.rpm_classes import skip_payload  # Brings in rpmfile.

            if skip_payload(archive, ref, file.close):
                archive = Archive(replace(archive.facts, cleared_by_header=True), iter(()))
        yield archive
        if not file.closed:
            stream.drain()
        elif digest:
            digest.give_up()


def blob_of(ref: Ref, *digests: Digest) -> Blob:
    """Returns the whole of a file, for random access."""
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


class CopyFolder:
    """Names the folder for `Ref.copies`, which is made for the first copy and removed with this object."""

    def __init__(self) -> None:
        self.path = os.path.join(temporary_folder(), f"unwind-audit-{os.urandom(16).hex()}")
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def keep_copy(ref: Ref) -> None:
    def fetch(path: Path) -> None:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with replacing(path) as copy, open_ref(ref) as file:
            shutil.copyfileobj(file, copy)

    if ref.copies and not (path := _path(ref)).exists():
        try:
            with_failover(lambda: fetch(path))
        except (OSError, OutputError) as error:
            raise UnreadableInput(f"cannot keep a copy of it: {error}", MORE_ROOM) from error


def nearest(ref: Ref) -> Ref:
    """Returns the copy on this machine if there is one, which was verified as it came."""
    if ref.copies and (path := _path(ref)).exists():
        return replace(ref, location=str(path), remote=False, checksum="")
    return ref


def _path(ref: Ref) -> Path:
    return Path(ref.copies, hashlib.sha256(os.fsencode(ref.location)).hexdigest())


def extract(ref: Ref, paths: Iterable[str], *, is_last_use: bool = False) -> dict[str, Blob]:
    """Returns each of `paths`, spelt as in the facts.

    The package is read to its end, so its digests are proved.

    A remote package is kept for the rest of the run, unless this `is_last_use`.
    """
    wanted = set(paths)
    if not wanted:
        return {}
    if not is_last_use:
        keep_copy(ref)
    ref = nearest(ref)
    if ref.kind not in ARCHIVE_KINDS:
        return dict.fromkeys(wanted, with_failover(lambda: blob_of(ref)))
    found, links = with_failover(lambda: _pass(ref, wanted))
    if passed_by := set(links.values()) - found.keys():
        found |= with_failover(lambda: _pass(ref, passed_by))[0]
    found |= {path: found[same_as] for path, same_as in links.items() if same_as in found}
    if missing := wanted - found.keys():
        raise UnreadableInput(f"it does not hold {min(missing)}")
    return {path: found[path] for path in sorted(wanted)}


def _pass(ref: Ref, wanted: set[str]) -> tuple[dict[str, Blob], dict[str, str]]:
    found, links, spool = {}, {}, Spool(SPILL_ABOVE)
    with archive_of(ref) as archive:
        is_nested = any(NESTING_MARK in path for path in wanted)
        for member in all_members(ref, archive) if is_nested else archive.members:
            if isinstance(member, HardLink) and member.path in wanted:
                links[member.path] = member.same_as
            elif isinstance(member, File) and not wanted.isdisjoint((member.path, *member.links)):
                found[member.path] = spool.add(member.pieces(), member.size, member.path)
    return found, links


def elf_members(ref: Ref) -> Iterator[tuple[str, Blob]]:
    """Yields the path and bytes of each ELF file and static archive. Hard links come once.

    A blob is good until the next is asked for. A damaged package may raise only after the last.
    """
    if ref.kind not in ARCHIVE_KINDS:
        yield ref.shown, blob_of(ref)
        return
    with archive_of(ref, code_only=True) as archive:
        for member in all_members(ref, archive):
            if isinstance(member, File) and not triage.is_bare_metal_place(member.path):
                kind = triage.kind_of(member.path, member.head(triage.HEAD_SIZE))
                if kind in (Kind.ELF, Kind.STATIC_ARCHIVE):
                    with member.held() as blob:
                        yield member.path, blob
