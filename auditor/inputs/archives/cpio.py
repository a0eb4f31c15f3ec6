"""Reads an RPM's payload, which is cpio in the "new ASCII" form or stripped to indexes into the header."""

import stat
import struct
from binascii import Error as HexError
from binascii import unhexlify
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count

from unwind_audit.auditor.inputs.archives.member import (
    MAX_NAME,
    Empty,
    File,
    HardLink,
    Member,
    SymbolicLink,
    check_member_count,
    installed_path,
)
from unwind_audit.auditor.inputs.archives.rpm_header import GHOST, Header
from unwind_audit.auditor.inputs.archives.stream import Stream, damaged
from unwind_audit.errors import LimitExceeded
from unwind_audit.text import decode_name

_NEW_ASCII = (b"070701", b"070702")
_STRIPPED = b"07070X"  # All of v6, and v4 with a file over 4 GB.
_FIELDS = struct.Struct(">13I")
_TRAILER = b"TRAILER!!!"
_PLACE = "the payload"


@dataclass(slots=True)
class _Entry:
    path: str
    mode: int
    size: int
    inode: tuple[int, ...] | None  # Set for one of several hard links, of which only one has the data.


def members(stream: Stream, header: Header) -> Iterator[Member]:
    table = _FileTable(header)
    waiting: dict[tuple[int, ...], list[str]] = {}
    holders: dict[tuple[int, ...], str] = {}
    for number in count(1):
        check_member_count(number)
        entry = _entry(stream, table)
        if entry is None:
            yield from (Empty(path, 0o644, False) for paths in waiting.values() for path in paths)
            return
        end = stream.position + entry.size
        if stat.S_ISLNK(entry.mode) and entry.size <= MAX_NAME:
            yield SymbolicLink(entry.path, decode_name(stream.read(entry.size, entry.path)))
        elif stat.S_ISREG(entry.mode) and entry.size:
            links = tuple(waiting.pop(entry.inode, ())) if entry.inode else ()
            yield File(entry.path, entry.mode, entry.size, stream, links)
            if entry.inode:
                holders[entry.inode] = entry.path
                yield from (HardLink(path, entry.path) for path in links)
        elif entry.inode in holders:
            yield HardLink(entry.path, holders[entry.inode])
        elif entry.inode:
            waiting.setdefault(entry.inode, []).append(entry.path)
        elif stat.S_ISREG(entry.mode) or stat.S_ISDIR(entry.mode):
            yield Empty(entry.path, entry.mode, stat.S_ISDIR(entry.mode))
        stream.skip(end + -end % 4 - stream.position, entry.path)


def _entry(stream: Stream, table: "_FileTable") -> _Entry | None:
    magic = stream.read(6, _PLACE)
    if magic == _STRIPPED:
        return table.entry(int.from_bytes(_hex(stream.read(10, _PLACE)[:8])))
    if magic not in _NEW_ASCII:
        raise damaged(f"the payload has no cpio entry at offset {stream.position - 6:,}")
    fields = _FIELDS.unpack(_hex(stream.read(2 * _FIELDS.size, _PLACE)))
    inode, mode, _, _, links, _, size, major, minor, _, _, name_size, _ = fields
    if name_size > MAX_NAME:
        raise LimitExceeded(f"a member's name has {name_size:,} bytes; the limit is {MAX_NAME:,}")
    name = stream.read(name_size + -(stream.position + name_size) % 4, _PLACE).partition(b"\0")[0]
    if name == _TRAILER:
        return None
    linked = links > 1 and stat.S_ISREG(mode)
    return _Entry(installed_path(name), mode, size, (major, minor, inode) if linked else None)


def _hex(digits: bytes) -> bytes:
    try:
        return unhexlify(digits)
    except HexError as error:
        raise damaged("a cpio entry of the payload is not hexadecimal") from error


class _FileTable:
    """Looks up the files of a stripped payload in the header's list."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self._seen: Counter[tuple[int, ...]] = Counter()

    @cached_property
    def _rows(self) -> list[tuple[bytes, int, int, int, int, tuple[int, ...]]]:
        numbers = self._header.numbers
        check_member_count(len(numbers("filemodes")))
        return list(
            zip(
                self._header.strings("basenames"),
                numbers("dirindexes"),
                numbers("filemodes"),
                numbers("longfilesizes") or numbers("filesizes"),
                numbers("fileflags"),
                zip(numbers("filedevices") or iter(int, 1), numbers("fileinodes"), strict=False),
                strict=False,
            )
        )

    @cached_property
    def _directories(self) -> list[bytes]:
        return self._header.strings("dirnames")

    @cached_property
    def _links(self) -> Counter[tuple[int, ...]]:
        rows = self._rows
        return Counter(
            inode for _, _, mode, _, flags, inode in rows if stat.S_ISREG(mode) and not flags & GHOST
        )

    def entry(self, index: int) -> _Entry:
        if index >= len(self._rows) or self._rows[index][1] >= len(self._directories):
            raise damaged(f"the payload holds file number {index:,}, which the header does not list")
        name, directory, mode, size, _, inode = self._rows[index]
        path = installed_path(self._directories[directory] + name)
        if not stat.S_ISREG(mode):
            return _Entry(path, mode, size if stat.S_ISLNK(mode) else 0, None)
        if self._links[inode] < 2:
            return _Entry(path, mode, size, None)
        self._seen[inode] += 1
        return _Entry(path, mode, size if self._seen[inode] == self._links[inode] else 0, inode)
