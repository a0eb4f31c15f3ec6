"""Reads `ar` archives: static libraries in the GNU and BSD dialects, and the wrapper of a .deb."""

from collections.abc import Iterator

from unwind_audit.auditor.inputs.archives.member import MAX_NAME, check_member_count
from unwind_audit.errors import LimitExceeded, MalformedInput
from unwind_audit.text import decode_name
from unwind_audit.unwind.elf.blob import Blob, SliceBlob

MAGIC = b"!<arch>\n"
THIN_MAGIC = b"!<thin>\n"  # Holds only the names of its members.
HEADER_SIZE = 60
MAX_NAME_TABLE = 64 << 20

_LONG_NAMES = b"//"
_BSD_NAME = b"#1/"  # Then the length of the name, which starts the member's data.
_INDEXES = (b"/", b"/SYM64/", b"__.SYMDEF", b"__.SYMDEF SORTED", b"__.SYMDEF_64", b"__.SYMDEF_64 SORTED")


def parse_header(header: bytes, offset: int) -> tuple[bytes, int]:
    """Returns a member's name field and size."""
    #  0 name   16 time   28 owner   34 group   40 mode   48 size   58 end mark
    size = header[48:58].strip()
    if header[58:] != b"`\n" or not size.isdigit() or header[16:48].strip(b"0123456789 -"):
        raise MalformedInput(f"the archive has no member header at offset {offset:,}")
    return header[:16].rstrip(), int(size)


def members(archive: Blob) -> Iterator[tuple[str, Blob]]:
    at, names, count = len(MAGIC), b"", 0
    while at < archive.size:
        check_member_count(count := count + 1)
        name, size = parse_header(archive.read(at, min(HEADER_SIZE, archive.size - at)), at)
        start, end = at + HEADER_SIZE, at + HEADER_SIZE + size
        if end > archive.size:
            raise MalformedInput(f"the archive ends inside its member at offset {at:,}")
        at = end + end % 2
        if name == _LONG_NAMES:
            if size > MAX_NAME_TABLE:
                raise LimitExceeded(f"the archive's names are over the limit of {MAX_NAME_TABLE:,} bytes")
            names = archive.read(start, size)
            continue
        if name.startswith(_BSD_NAME) and name[3:].isdigit():
            length = min(int(name[3:]), size)
            name, start = archive.read(start, min(length, MAX_NAME)).rstrip(b"\0"), start + length
        elif name.startswith(b"/") and name[1:].isdigit():
            name = names[int(name[1:]) : int(name[1:]) + MAX_NAME].partition(b"\n")[0]
        if name not in _INDEXES:
            yield decode_name(name.removesuffix(b"/")), SliceBlob(archive, start, end - start)
