"""Reads zip archives, and the packages that are zip archives: wheels, jars and conda's."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import IO, cast

from unwind_audit.auditor.inputs.archives import manifests, tar
from unwind_audit.auditor.inputs.archives.member import (
    Archive,
    File,
    Member,
    check_member_count,
    installed_path,
)
from unwind_audit.auditor.inputs.archives.stream import CHUNK, Stream, check_expansion, damaged, decompressed
from unwind_audit.auditor.inputs.refs import Kind
from unwind_audit.errors import Error, LimitExceeded, MalformedInput
from unwind_audit.rules.facts.package import PackageFacts
from unwind_audit.unwind.elf.blob import Blob

MAX_DIRECTORY = 64 << 20  # Of the list of members, which zipfile holds in memory.

_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile expands the others without a bound.
_DIST_INFO = re.compile(r"[^/]+\.dist-info/METADATA")


class _BlobFile(io.RawIOBase):
    """Presents a blob as the file that zipfile needs."""

    def __init__(self, blob: Blob) -> None:
        self._blob = blob
        self._position = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._blob.size)[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = max(0, self._blob.size - self._position)
        size = left if size < 0 else min(size, left)
        if size > MAX_DIRECTORY:
            raise LimitExceeded(f"the list of members is over the limit of {MAX_DIRECTORY:,} bytes")
        self._position += size
        return self._blob.read(self._position - size, size) if size else b""


class Zip:
    def __init__(self, blob: Blob) -> None:
        try:
            self._zip = zipfile.ZipFile(cast(IO[bytes], _BlobFile(blob)))
        except Error:
            raise
        except Exception as error:  # The library lets all sorts through.
            raise damaged(f"the zip archive is damaged: {error}") from error
        self.names = self._zip.namelist()
        check_member_count(len(self.names))
        check_expansion(sum(info.file_size for info in self._zip.filelist), blob.size, "the zip archive")

    def members(self) -> Iterator[File]:
        """Yields the files, and holds each to its CRC. Java's classes, which are many, are not read."""
        for info in self._zip.filelist:
            if not info.filename.endswith(".class"):
                path, stream = installed_path(info.filename.encode()), Stream(self._chunks(info))
                if info.file_size:
                    yield File(path, info.external_attr >> 16, info.file_size, stream)
                stream.drain()

    def stream(self, name: str) -> Stream:
        return Stream(self._chunks(self._zip.getinfo(name)))

    def manifest(self, name: str) -> bytes:
        """Returns the start of a member that describes the package, or nothing if it is absent."""
        return self.stream(name).peek(manifests.MAX_SIZE) if name in self.names else b""

    def _chunks(self, info: zipfile.ZipInfo) -> Iterator[bytes]:
        if info.compress_type not in _METHODS:
            raise MalformedInput(f"{info.filename} is compressed with another method than deflate")
        try:
            with self._zip.open(info) as member:
                while chunk := member.read(CHUNK):
                    yield chunk
        except Error:
            raise
        except Exception as error:
            raise damaged(f"{info.filename} cannot be unpacked: {error}") from error


def open_zip(kind: Kind, blob: Blob, file_name: str) -> Archive:
    archive = Zip(blob)
    if kind is Kind.CONDA:
        return _conda(archive)
    facts = _wheel(archive, file_name) if kind is Kind.WHEEL else manifests.jar(file_name)
    return Archive(facts, archive.members())


def _wheel(archive: Zip, file_name: str) -> PackageFacts:
    folder = posixpath.dirname(next(filter(_DIST_INFO.fullmatch, archive.names), ""))
    metadata, wheel = (archive.manifest(f"{folder}/{name}") for name in ("METADATA", "WHEEL"))
    return manifests.wheel(metadata, wheel, file_name.removesuffix(".whl"))


def _conda(archive: Zip) -> Archive:
    """Opens a .conda file, which holds two tar archives: `info-*` describes it, and `pkg-*` has its files."""

    def part(prefix: str) -> Iterator[Member]:
        names = [name for name in archive.names if name.startswith(prefix)]
        if len(names) != 1:
            raise damaged(f"a conda package has one {prefix}*.tar.zst, and this has {len(names)}")
        return tar.members(decompressed(archive.stream(names[0]), names[0]), names[0])

    manifest = manifests.TarManifest()
    for member in part("info-"):
        manifest.add(member)
    if manifest.facts is None:
        raise damaged("the conda package has no valid info/index.json")
    return Archive(manifest.facts, part("pkg-"))
