"""Reads what ties a binary to its debug file, and that to its dwz file."""

import lzma
import zlib

from unwind_audit.auditor.inputs.archives.stream import CHUNK
from unwind_audit.errors import MalformedInput
from unwind_audit.rules.facts.debug import DebugLink, DwzLink, OwnDebugData
from unwind_audit.text import decode_name
from unwind_audit.unwind.elf.blob import Blob
from unwind_audit.unwind.elf.file import MAGIC, Elf

MAX_LINK_SECTION = 8192
_CODE_SAMPLE = 32 << 10


def debug_sections(elf: Elf) -> OwnDebugData:
    has_dwarf = elf.section(".debug_info") is not None
    return OwnDebugData(
        has_dwarf=has_dwarf,
        has_symtab=elf.section(".symtab") is not None,
        has_minidebuginfo=elf.section(".gnu_debugdata") is not None,
        minidebuginfo_fault=_minidebuginfo_fault(elf),
        link=_debuglink(elf),
        dwz=dwz_link(elf) if has_dwarf else None,  # `strip` leaves the link behind.
        code_crc=_code_crc(elf),
    )


def _code_crc(elf: Elf) -> int | None:
    """Returns a checksum of the size of .text and of its two ends, which is cheap for any size."""
    text = elf.section(".text")
    if text is None or not text.has_contents or text.offset + text.size > elf.blob.size:
        return None
    size = min(text.size, _CODE_SAMPLE)
    ends = (elf.blob.read(at, size) for at in (text.offset, text.offset + text.size - size))
    return zlib.crc32(b"".join(ends), text.size & 0xFFFFFFFF)


def dwz_link(elf: Elf) -> DwzLink | None:
    path, _, build_id = _small_section(elf, ".gnu_debugaltlink").partition(b"\0")
    if build_id:
        return DwzLink(decode_name(path), build_id.hex())
    is_supplement, link = _debug_sup(elf)
    return None if is_supplement else link


def dwz_id(elf: Elf) -> str | None:
    """Returns the id by which a `DwzLink` refers to this dwz file."""
    is_supplement, link = _debug_sup(elf)
    return link.build_id if link and is_supplement else elf.build_id()


def crc(blob: Blob) -> int:
    value = 0
    for offset in range(0, blob.size, CHUNK):
        value = zlib.crc32(blob.read(offset, min(CHUNK, blob.size - offset)), value)
    return value


def _small_section(elf: Elf, name: str) -> bytes:
    section = elf.section(name)
    if section and section.size > MAX_LINK_SECTION:
        raise MalformedInput(f"section {name} is too long for a file name")
    return elf.contents(section) if section else b""


def _debuglink(elf: Elf) -> DebugLink | None:
    # A name, zeros up to a multiple of four bytes, and the CRC in the file's byte order.
    data = _small_section(elf, ".gnu_debuglink")
    name = data.partition(b"\0")[0]
    at = (len(name) + 4) & ~3
    if not name:
        return None
    if at + 4 > len(data):
        raise MalformedInput("section .gnu_debuglink ends before its CRC")
    return DebugLink(
        decode_name(name), int.from_bytes(data[at : at + 4], "big" if elf.big_endian else "little")
    )


def _debug_sup(elf: Elf) -> tuple[bool, DwzLink | None]:
    # DWARF 5: version (2 bytes), is_supplementary (1), file name, length of the checksum (1), checksum.
    data = _small_section(elf, ".debug_sup")
    path, _, checksum = data[3:].partition(b"\0")
    return data[2:3] == b"\1", DwzLink(decode_name(path), checksum[1:].hex()) if checksum[1:] else None


def _minidebuginfo_fault(elf: Elf) -> str:
    """Looks only at its start: the reader of symbols expands it all."""
    section = elf.section(".gnu_debugdata")
    if section is None:
        return ""
    start = elf.blob.read(section.offset, min(section.size, 1024))
    try:
        head = lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=1 << 30).decompress(start, len(MAGIC))
    except lzma.LZMAError:
        return "is not compressed with xz"
    return "" if head == MAGIC else "does not hold an ELF file"
