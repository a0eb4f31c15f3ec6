"""Finds the state of a binary's .eh_frame_hdr and .sframe."""

from unwind_audit.errors import MalformedInput
from unwind_audit.rules.facts.code import TableHeader
from unwind_audit.rules.facts.sframe import SframeUse
from unwind_audit.unwind.elf.file import PT_GNU_EH_FRAME, Elf, Segment
from unwind_audit.unwind.elf.words import PE_OMIT, Reader
from unwind_audit.unwind.tables.cfi import eh_frame

_TERMINATOR_SIZE = 4  # All that .eh_frame holds where the compiler made no tables.
_HEADER_SIZE = 32  # Four bytes, then a pointer and a count in any encoding.
_SFRAME_MAGIC = 0xDEE2


def table_size(elf: Elf) -> int:
    """Returns the size of the tables that an unwinder needs at run time."""
    sections = map(elf.section, (".eh_frame", ".eh_frame_hdr", ".ARM.exidx", ".ARM.extab", ".sframe"))
    return sum(section.size for section in sections if section)


def table_header(elf: Elf) -> TableHeader:
    table, segment = elf.section(".eh_frame"), elf.segment(PT_GNU_EH_FRAME)
    if table.size <= _TERMINATOR_SIZE if table else elf.sections or not segment:
        return TableHeader.NOT_NEEDED
    if not segment or not segment.size:
        return TableHeader.NO_SEGMENT if elf.section(".eh_frame_hdr") else TableHeader.ABSENT
    try:
        return _read_header(elf, segment, table.vaddr if table else None)
    except MalformedInput:
        return TableHeader.CORRUPT


def sframe_version(elf: Elf) -> int | None:
    if not (section := elf.section(".sframe")):
        return None
    preamble = elf.blob.read(section.offset, min(4, section.size))  # The magic, the version, flags.
    magic = _SFRAME_MAGIC.to_bytes(2, "big" if elf.big_endian else "little")
    return preamble[2] if len(preamble) == 4 and preamble.startswith(magic) else 0


def sframe_use(elf: Elf) -> SframeUse | None:
    """Says how much of a linked file an unwinder could walk by its .sframe, if it has one."""
    if not elf.section(".sframe"):
        return None
    from unwind_audit.unwind.tables.sframe import PT_GNU_SFRAME, sframe

    try:
        table, cfi = sframe(elf), eh_frame(elf)
        fdes = cfi.fdes() if cfi else []
    except MalformedInput as error:
        return SframeUse(f"cannot be read: {error.message}")
    if table is None or table.is_concatenated:
        return SframeUse("holds its objects' tables end to end, and not one table" if table else "is empty")
    if not elf.segment(PT_GNU_SFRAME):
        return SframeUse("has no PT_GNU_SFRAME, by which an unwinder finds it")
    # Linkers do not write SFrame for all their stubs, so only .text counts.
    text = elf.section(".text")
    fdes = [fde for fde in fdes if not text or 0 <= fde.start - text.vaddr < text.size]
    missing = sum(fde.end - fde.start for fde in fdes if not table.covers(fde.start))
    return SframeUse(missing=missing, wanted=sum(fde.end - fde.start for fde in fdes))


def _read_header(elf: Elf, segment: Segment, table_vaddr: int | None) -> TableHeader:
    data = elf.read_vaddr(segment.vaddr, min(segment.size, _HEADER_SIZE))
    reader = Reader(".eh_frame_hdr", data, segment.vaddr, elf.word_size, elf.big_endian)
    version, pointer_encoding, count_encoding, entry_encoding = (reader.byte() for _ in range(4))
    if version != 1 or table_vaddr not in (reader.pointer(pointer_encoding), None):
        return TableHeader.CORRUPT
    if PE_OMIT in (count_encoding, entry_encoding):
        return TableHeader.NO_INDEX
    count = reader.number(count_encoding)
    if count <= 0:
        return TableHeader.NO_INDEX
    index_at = reader.at
    reader.number(entry_encoding)
    index_size = 2 * count * (reader.at - index_at)  # An entry is the address of a function and of its FDE.
    return TableHeader.USABLE if index_at + index_size <= segment.size else TableHeader.CORRUPT
