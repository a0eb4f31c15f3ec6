"""Reads Debian packages: .deb, .ddeb and .udeb."""

import hashlib
import re
from collections.abc import Iterator

from unwind_audit.auditor.inputs.archives import ar, manifests, tar
from unwind_audit.auditor.inputs.archives.member import Archive, File, Member, installed_path
from unwind_audit.auditor.inputs.archives.stream import Stream, codec_of, damaged, decompressed, watched
from unwind_audit.errors import LimitExceeded
from unwind_audit.text import decode_name

MAX_CONTROL_FILE = 64 << 20

_PART = re.compile(rb"(debian-binary|(?:control|data)\.tar)(?:\.(?:gz|xz|zst|bz2|lzma))?/?")


def open_deb(stream: Stream) -> Archive:
    fields, md5sums = read_control(stream)
    return Archive(manifests.deb(fields), _members(stream, md5sums))


def read_control(stream: Stream) -> tuple[dict[str, str], bytes]:
    """Returns the control file's fields, by their names in lower case, and the file md5sums."""
    if stream.read(len(ar.MAGIC), "the magic number") != ar.MAGIC:
        raise damaged("not a Debian package: the magic number is wrong")
    version = _part(stream, "debian-binary")
    if not re.fullmatch(rb"2\.\d+\n.*", version.peek(64), re.DOTALL):
        raise damaged("the package is not of format 2")
    version.drain()
    control = {}
    for member in tar.members(decompressed(_part(stream, "control.tar"), "control.tar"), "control.tar"):
        if isinstance(member, File) and member.path in ("/control", "/md5sums"):
            if member.size > MAX_CONTROL_FILE:
                raise LimitExceeded(f"{member.path[1:]} is over the limit of {MAX_CONTROL_FILE:,} bytes")
            control[member.path] = member.stream.read(member.size, "control.tar")
    return manifests.control_fields(control.get("/control", b"")), control.get("/md5sums", b"")


def _next_header(stream: Stream) -> tuple[bytes, int]:
    _skip_padding(stream)
    offset = stream.position
    return ar.parse_header(stream.read(ar.HEADER_SIZE, "a member's header"), offset)


def _skip_padding(stream: Stream) -> None:
    if stream.position % 2 and stream.read(1, "a member's padding") != b"\n":
        raise damaged("a member's padding is damaged")


def _part(stream: Stream, wanted: str) -> Stream:
    name, size = _next_header(stream)
    while name.startswith(b"_"):  # Signatures and other extensions.
        stream.skip(size, decode_name(name))
        name, size = _next_header(stream)
    match = _PART.fullmatch(name)
    if not match or match[1].decode() != wanted:
        raise damaged(f"the package has {decode_name(name)} where {wanted} belongs")
    return Stream(stream.pieces(size, wanted))


def _members(stream: Stream, md5sums: bytes) -> Iterator[Member]:
    data = _part(stream, "data.tar")
    proved = _has_checksum(data.peek(8))
    found = tar.members(decompressed(data, "data.tar"), "data.tar")
    yield from found if proved else _compared(found, md5sums)
    _skip_padding(stream)
    while stream.peek(1):
        name, size = _next_header(stream)
        stream.skip(size, decode_name(name))
        _skip_padding(stream)


def _has_checksum(head: bytes) -> bool:
    codec = codec_of(head)
    if codec is None or codec.name == "lzma" or len(head) < 8:
        return False
    return bool({"zstd": head[4] & 4, "xz": head[7]}.get(codec.name, True))  # In these two it is optional.


def _compared(members: Iterator[Member], md5sums: bytes) -> Iterator[Member]:
    """Checks each file against md5sums, where the compression proves nothing."""
    sums = {installed_path(line[34:]): decode_name(line[:32]) for line in md5sums.splitlines()}
    for member in members:
        if not isinstance(member, File) or member.path not in sums:
            yield member
            continue
        md5 = hashlib.md5(usedforsecurity=False)
        contents = Stream(watched(member.stream.pieces(member.size, member.path), md5.update))
        yield File(member.path, member.mode, member.size, contents)
        contents.drain()
        if md5.hexdigest() != sums[member.path]:
            raise damaged(f"{member.path} does not match its digest in md5sums")
