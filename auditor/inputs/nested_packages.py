"""Looks into archives and compressed files, so that no package or binary passes unseen inside one."""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from enum import Enum, auto
from itertools import count
from typing import BinaryIO, cast

from unwind_audit.auditor.inputs import triage
from unwind_audit.auditor.inputs.archives.formats import TAR_SUFFIX, open_archive
from unwind_audit.auditor.inputs.archives.member import File, check_member_count
from unwind_audit.auditor.inputs.archives.stream import Stream, chunks_of, codec_of, damaged, decompressed
from unwind_audit.auditor.inputs.paths import below_root
from unwind_audit.auditor.inputs.refs import Kind
from unwind_audit.errors import MalformedInput
from unwind_audit.frozen import frozen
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
# What an installer boots from lies beside the packages of a distribution's tree.
_BOOT_MEDIA = re.compile(r"(^|/)(images/|LiveOS/|init(rd|ramfs)[^/]*$)")


class Content(Enum):
    PACKAGE = auto()
    BINARY = auto()
    SOURCE = auto()
    SEALED = auto()  # What we cannot look into.


@frozen
class NestedFile:
    content: Content
    path: str  # Through all that wraps it, from the outermost's members on. Empty for that file itself.


def is_tar(stream: Stream) -> bool:
    try:
        return _starts_as_tar(decompressed(stream, "the file").peek(262))
    except MalformedInput:
        return False


def contents(stream: Stream, name: str, file: BinaryIO | None = None) -> Iterator[NestedFile]:
    """Yields what a file wraps at any depth, and raises if it is damaged.

    `file` has the same bytes, and spares a copy.
    """
    return _Search(name).inside(stream, "", 0, file)


def _starts_as_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def _is_image(head: bytes) -> bool:
    return any(head.startswith(magics, offset) for offset, magics in _IMAGES)


class _Search:
    def __init__(self, name: str) -> None:
        self._name = name
        self._members = count(1)

    def inside(
        self, stream: Stream, path: str, depth: int, file: BinaryIO | None = None
    ) -> Iterator[NestedFile]:
        head, name = stream.peek(_HEAD_SIZE), path or self._name
        if _PACKAGE.match(head):
            yield NestedFile(Content.PACKAGE, path)
        elif triage.kind_of(_CODEC_SUFFIX.sub("", name), head) in (Kind.ELF, Kind.STATIC_ARCHIVE):
            yield NestedFile(Content.BINARY, path)
        elif depth > MAX_DEPTH:
            yield NestedFile(Content.SEALED, path)
        elif _starts_as_tar(head):
            yield from self._tar(stream, path, depth)
        elif codec_of(head):
            yield from self._compressed(stream, path, depth)
        elif head.startswith(b"PK\3\4"):
            yield from self._zip(stream, path, depth, file)
        elif _is_image(head) and _shows_a_package(stream):
            yield NestedFile(Content.PACKAGE, path)
        elif (_is_image(head) or head.startswith(_SEALED)) and not _BOOT_MEDIA.search(name):
            yield NestedFile(Content.SEALED, path)
        elif TAR_SUFFIX.search(name):  # Older than POSIX, or damaged.
            yield from self._tar(stream, path, depth)
        elif name.endswith(_SOURCE_SUFFIXES):
            yield NestedFile(Content.SOURCE, path)

    def _compressed(self, stream: Stream, path: str, depth: int) -> Iterator[NestedFile]:
        plain = decompressed(stream, "the file")
        try:
            plain.peek(_HEAD_SIZE)
        except MalformedInput:
            if _ARCHIVE_NAME.search(path or self._name):
                raise
            return  # Such as a log that is still being written.
        yield from self.inside(plain, path, depth + 1)

    def _member(self, stream: Stream, path: str, depth: int) -> Iterator[NestedFile]:
        check_member_count(next(self._members))
        try:
            yield from self.inside(stream, path, depth + 1)
        except MalformedInput:
            yield NestedFile(Content.SEALED, path)

    def _tar(self, stream: Stream, path: str, depth: int) -> Iterator[NestedFile]:
        for member in open_archive(Kind.TAR, stream, "").members:
            if isinstance(member, File):
                yield from self._member(stream_of(member), path + member.path, depth)

    def _zip(self, stream: Stream, path: str, depth: int, file: BinaryIO | None) -> Iterator[NestedFile]:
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
                    yield NestedFile(Content.SEALED, inner)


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


_LAYER = re.compile(r"(^|/)blobs/sha\d+/|/layer\.tar$")  # Of a container image.
_DEBIAN_SOURCE = re.compile(r"_[^/]+\.(orig(-[\w-]+)?|debian)\.tar\.\w+$")


def first_to_audit(found: Iterable[NestedFile], name: str) -> NestedFile | None:
    """Returns the first file that needs an audit. The test data of a source archive needs none."""
    if _DEBIAN_SOURCE.search(name):
        return None
    test_data, has_source = None, False
    for each in found:
        if each.content is Content.SOURCE:
            has_source = True
        elif not triage.is_test_data(each.path):
            return each
        else:
            test_data = test_data or each
    return None if has_source else test_data


def of_installed(found: Iterator[NestedFile], *, roots: bool) -> Iterator[NestedFile]:
    """Keeps only packages and, with `roots`, other root file systems.

    Anything else in an installed archive is data.
    """
    with suppress(MalformedInput):
        for each in found:
            is_root = roots and each.content is Content.BINARY and each.path and below_root(each.path)
            if is_root or each.content in (Content.PACKAGE, Content.SOURCE):
                yield each


def in_member(member: File, installed: bool) -> MalformedInput | None:
    """Returns the problem with a member that wraps a package or a binary. It uses up the member's bytes."""
    found = contents(stream_of(member), member.path)
    try:
        first = first_to_audit(of_installed(found, roots=False) if installed else found, member.path)
    except MalformedInput as error:
        return error
    return as_error(first, member.path) if first else None


def as_error(found: NestedFile, name: str) -> MalformedInput:
    """Words the problem with a wrapped file. The message leaves out `name`, which is the wrapper's."""
    where = f" ({found.path.lstrip('/')})" if found.path else ""
    if found.content is Content.SEALED:
        message = f"it may hold packages, and cannot be looked into{where}"
    else:
        what = "a package" if found.content is Content.PACKAGE else "a binary"
        message = f"{what}{where} is wrapped here, and cannot be audited so"
    if _LAYER.search(name):
        return MalformedInput(f"{message}; name the image's own directory or archive, on this machine")
    return MalformedInput(f"{message}; put the unpacked files in its place")
