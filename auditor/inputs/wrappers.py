"""Looks into archives and compressed files, so that no package or binary passes unseen inside one."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from enum import Enum, auto
from itertools import count
from typing import BinaryIO, cast

from unwind_audit.auditor.inputs import triage
from unwind_audit.auditor.inputs.archives.compression import codec_of, decompressed
from unwind_audit.auditor.inputs.archives.formats import TAR_SUFFIX, open_archive
from unwind_audit.auditor.inputs.archives.member import File, check_member_count
from unwind_audit.auditor.inputs.archives.stream import Stream, chunks_of, damaged
from unwind_audit.auditor.inputs.refs import Kind
from unwind_audit.errors import MalformedInput
from unwind_audit.unwind.elf.spill import spilled

MAX_DEPTH = 8  # A compressed tar archive takes two.

# The lead of a binary RPM up to its first header, and the first member of a .deb.
_PACKAGE = re.compile(
    rb"\xed\xab\xee\xdb[\3\4]\0\0\0.{88}\x8e\xad\xe8|!<arch>\ndebian-binary/? +\d", re.DOTALL
)
_LONGEST_SIGNATURE = 128
# By offset. These store files as they are: cpio, ext2 to ext4, and ISO 9660.
_IMAGES = ((0, (b"070701", b"070702", b"070707")), (1080, (b"\x53\xef\1\0",)), (32769, (b"CD001",)))
_HEAD_SIZE = 32774
# 7-Zip, RAR, SquashFS, LZ4, lzip and lzop.
_SEALED = (b"7z\xbc\xaf\x27\x1c", b"Rar!\x1a\x07", b"hsqs", b"\x04\x22\x4d\x18", b"LZIP\1", b"\x89LZO\0")
_CODEC_SUFFIX = re.compile(r"\.(gz|xz|zst|bz2|lzma)$")
_ARCHIVE_NAME = re.compile(r"\.(tar|t[gxb]z2?|tzst|rpm|[du]?deb|cpio)\b[^/]*$")
_SOURCE_SUFFIXES = (".c", ".h", ".cc", ".cpp", ".go", ".rs", ".py")
_JAVA_SUFFIXES = (".jar", ".war")  # They carry a library for every system there is.
# What an installer boots from lies beside the packages of a distribution's tree.
_BOOT_MEDIA = re.compile(r"(^|/)(images/|LiveOS/|init(rd|ramfs)[^/]*$)")


class Content(Enum):
    PACKAGE = auto()
    BINARY = auto()
    SOURCE = auto()
    SEALED = auto()  # What we cannot look into.


@dataclass(frozen=True, slots=True)
class Found:
    content: Content
    path: str  # Through all that wraps it, from the outermost's members on. Empty for that file itself.


def is_tar(stream: Stream) -> bool:
    try:
        return _starts_as_tar(decompressed(stream, "the file").peek(262))
    except MalformedInput:
        return False


def contents(stream: Stream, name: str, file: BinaryIO | None = None) -> Iterator[Found]:
    """What it wraps, at any depth. Raises if it is damaged. `file`, of the same bytes, spares a copy."""
    return _Search(name).inside(stream, "", 0, file)


def _starts_as_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def _is_image(head: bytes) -> bool:
    return any(head.startswith(magics, offset) for offset, magics in _IMAGES)


class _Search:
    def __init__(self, name: str) -> None:
        self._name = name
        self._members = count(1)

    def inside(self, stream: Stream, path: str, depth: int, file: BinaryIO | None = None) -> Iterator[Found]:
        head, name = stream.peek(_HEAD_SIZE), path or self._name
        if _PACKAGE.match(head):
            yield Found(Content.PACKAGE, path)
        elif triage.kind_of(_CODEC_SUFFIX.sub("", name), head) in (Kind.ELF, Kind.STATIC_ARCHIVE):
            yield Found(Content.BINARY, path)
        elif depth > MAX_DEPTH:
            yield Found(Content.SEALED, path)
        elif _starts_as_tar(head):
            yield from self._tar(stream, path, depth)
        elif codec_of(head):
            yield from self._compressed(stream, path, depth)
        elif head.startswith(b"PK\3\4"):
            found = self._zip(stream, path, depth, file)
            is_java = name.endswith(_JAVA_SUFFIXES)
            yield from (each for each in found if not is_java or each.content is Content.PACKAGE)
        elif _is_image(head) and _shows_a_package(stream):
            yield Found(Content.PACKAGE, path)
        elif (_is_image(head) or head.startswith(_SEALED)) and not _BOOT_MEDIA.search(name):
            yield Found(Content.SEALED, path)
        elif TAR_SUFFIX.search(name):  # Older than POSIX, or damaged.
            yield from self._tar(stream, path, depth)
        elif name.endswith(_SOURCE_SUFFIXES):
            yield Found(Content.SOURCE, path)

    def _compressed(self, stream: Stream, path: str, depth: int) -> Iterator[Found]:
        plain = decompressed(stream, "the file")
        try:
            plain.peek(_HEAD_SIZE)
        except MalformedInput:
            if _ARCHIVE_NAME.search(path or self._name):
                raise
            return  # Such as a log that is still being written.
        yield from self.inside(plain, path, depth + 1)

    def _member(self, stream: Stream, path: str, depth: int) -> Iterator[Found]:
        check_member_count(next(self._members))
        try:
            yield from self.inside(stream, path, depth + 1)
        except MalformedInput:
            yield Found(Content.SEALED, path)

    def _tar(self, stream: Stream, path: str, depth: int) -> Iterator[Found]:
        for member in open_archive(Kind.TAR, stream, "").members:
            if isinstance(member, File):
                yield from self._member(stream_of(member), path + member.path, depth)

    def _zip(self, stream: Stream, path: str, depth: int, file: BinaryIO | None) -> Iterator[Found]:
        import zipfile

        with ExitStack() as stack:
            file = file or stack.enter_context(spilled(stream.rest(), "a zip archive").file)
            try:
                archive = stack.enter_context(zipfile.ZipFile(file))
            except Exception as error:  # The library lets all sorts through.
                raise damaged(f"the zip archive is damaged: {error}") from error
            for info in archive.infolist():
                if info.is_dir() or info.filename.endswith((".class", ".java")):  # By the ten thousand.
                    continue
                inner = f"{path}/{info.filename}"
                try:
                    with archive.open(info) as member:
                        yield from self._member(
                            Stream(chunks_of(cast(BinaryIO, member), _HEAD_SIZE)), inner, depth
                        )
                except MalformedInput:
                    raise
                except Exception:  # Encrypted, damaged, or compressed in a way that the library lacks.
                    yield Found(Content.SEALED, inner)


def stream_of(member: File) -> Stream:
    return Stream(member.stream.pieces(member.size, member.path))


def _shows_a_package(image: Stream) -> bool:
    """Searches the bytes, which needs no reader for each file system."""
    data = b""
    for piece in image.rest():
        data = data[-_LONGEST_SIGNATURE:] + piece
        if _PACKAGE.search(data):
            return True
    return False
