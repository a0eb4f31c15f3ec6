"""Reads an ELF file: its headers at once, and its contents on request.

pyelftools takes longer to find two sections than we take to judge a whole file, so this much is ours.
"""

# Hot: compiled by mypyc.

import struct
from typing import Final

from unwind_audit.errors import LimitExceeded, MalformedInput
from unwind_audit.text import decode_name
from unwind_audit.unwind.elf.blob import Blob, SliceBlob
from unwind_audit.unwind.elf.compressed import ELFCOMPRESS_ZLIB, Compressed

MAGIC: Final = b"\x7fELF"
MAX_SECTIONS: Final = 1 << 20
MAX_EXPANDED_SECTION: Final = 2 << 30
MAX_DYNAMIC_ENTRIES: Final = 16384
MAX_STRING_TABLE: Final = 256 << 20  # Of one that is read whole.
MAX_NAME: Final = 16384  # Bytes; the rest of a longer name is left off.
_SECTION_NAME: Final = 256
_NOTE_AREAS: Final = 64
_NOTE_BYTES: Final = 1 << 16  # The build-id is among the first notes.

ET_REL: Final = 1
ET_EXEC: Final = 2
ET_DYN: Final = 3
EM_MIPS: Final = 8
EM_PPC64: Final = 21
EM_ARM: Final = 40
EM_RISCV: Final = 243
PT_LOAD: Final = 1
PT_DYNAMIC: Final = 2
PT_INTERP: Final = 3
PT_NOTE: Final = 4
PT_GNU_EH_FRAME: Final = 0x6474E550
PF_X: Final = 1
SHT_SYMTAB: Final = 2
SHT_RELA: Final = 4
SHT_NOTE: Final = 7
SHT_NOBITS: Final = 8
SHT_REL: Final = 9
SHT_DYNSYM: Final = 11
SHF_ALLOC: Final = 2
SHF_EXECINSTR: Final = 4
SHF_COMPRESSED: Final = 0x800
# The sections that hold the stubs which linkers write for calls into other files.
STUB_SECTIONS: Final = (".plt", ".plt.got", ".plt.sec", ".plt.bnd", ".iplt", ".glink", ".MIPS.stubs")
_SHN_XINDEX: Final = 0xFFFF
_NT_GNU_BUILD_ID: Final = 3


class Section:
    def __init__(self, index: int, name: str, header: tuple[int, ...]) -> None:
        self.index = index
        self.name = name
        self.type = header[1]
        self.flags = header[2]
        self.vaddr = header[3]
        self.offset = header[4]
        self.size = header[5]
        self.link = header[6]
        self.info = header[7]
        self.align = header[8]

    @property
    def has_contents(self) -> bool:
        """Says whether it holds bytes. A separate debug file keeps only placeholders of code and tables."""
        return self.type != SHT_NOBITS and self.size > 0


class Segment:
    def __init__(self, type: int, flags: int, offset: int, vaddr: int, size: int, align: int) -> None:
        self.type = type
        self.flags = flags
        self.offset = offset
        self.vaddr = vaddr
        self.size = size  # In the file.
        self.align = align


class Elf:
    def __init__(self, blob: Blob) -> None:
        ident = blob.read(0, min(blob.size, 64))
        if ident[:4] != MAGIC:
            raise MalformedInput("not an ELF file")
        if len(ident) < 52 or (ident[4] == 2 and len(ident) < 64):
            raise MalformedInput("the file ends inside its ELF header")
        if ident[4] not in (1, 2) or ident[5] not in (1, 2):
            raise MalformedInput(f"unknown ELF class {ident[4]} or byte order {ident[5]}")
        self.blob = blob
        self.word_size = 4 * ident[4]
        self.big_endian = ident[5] == 2
        self.order = ">" if self.big_endian else "<"  # The prefix for `struct`.
        self.os_abi = ident[7]
        layout = "HHIQQQIHHHHHH" if self.word_size == 8 else "HHIIIIIHHHHHH"
        header = struct.unpack_from(self.order + layout, ident, 16)
        self.type: int = header[0]
        self.machine: int = header[1]
        self.entry: int = header[3]
        self.flags: int = header[6]
        self.segments: list[Segment] = []
        self.sections: list[Section] = []
        self.embedded: Elf | None = None  # Its MiniDebugInfo, once the reader of symbols has expanded that.
        self._by_name: dict[str, Section] = {}
        self._read_segments(header[4], header[8], header[9])
        self._read_sections(header[5], header[10], header[11], header[12])

    def section(self, name: str) -> Section | None:
        """Returns the first section of this name that has contents."""
        return self._by_name.get(name)

    def segment(self, type: int) -> Segment | None:
        for segment in self.segments:
            if segment.type == type:
                return segment
        return None

    def contents(self, section: Section, limit: int = MAX_EXPANDED_SECTION) -> bytes:
        """Returns the section's bytes, decompressed if need be."""
        if not section.has_contents:
            return b""
        compressed = self.compressed(section)
        if compressed is not None:
            _check_size(section.name, compressed.size, limit)
            return b"".join(compressed.expand())
        stored = self.stored(section)
        _check_size(section.name, section.size, limit)
        return stored.read(0, section.size)

    def stored(self, section: Section, skip: int = 0) -> Blob:
        """Returns the section as it lies in the file, after its first `skip` bytes."""
        if section.offset + section.size > self.blob.size:
            raise MalformedInput(f"section {section.name} ends past the end of the file")
        if skip > section.size:
            raise MalformedInput(f"section {section.name} ends inside its compression header")
        return SliceBlob(self.blob, section.offset + skip, section.size - skip)

    def compressed(self, section: Section) -> Compressed | None:
        if section.flags & SHF_COMPRESSED:
            header = struct.Struct(self.order + ("I4xQ8x" if self.word_size == 8 else "II4x"))
            stream = self.stored(section, header.size)
            method, size = header.unpack(self.blob.read(section.offset, header.size))
            return Compressed(section.name, method, size, stream)
        if section.name.startswith(".zdebug"):  # GNU's older form.
            head = self.stored(section).read(0, min(12, section.size))
            if head[:4] == b"ZLIB":
                size = int.from_bytes(head[4:], "big")
                return Compressed(section.name, ELFCOMPRESS_ZLIB, size, self.stored(section, 12))
        return None

    def read_vaddr(self, vaddr: int, size: int) -> bytes:
        """Returns up to `size` loaded bytes: fewer at the end of a segment, none outside all of them."""
        if self.type == ET_REL:  # Its addresses are file offsets.
            return (
                self.blob.read(vaddr, min(size, self.blob.size - vaddr))
                if 0 <= vaddr < self.blob.size
                else b""
            )
        for segment in self.segments:
            if segment.type == PT_LOAD and segment.vaddr <= vaddr < segment.vaddr + segment.size:
                skip = vaddr - segment.vaddr
                return self.blob.read(segment.offset + skip, min(size, segment.size - skip))
        return b""

    def number(self, data: bytes) -> int:
        return int.from_bytes(data, "big" if self.big_endian else "little")

    def dynamic_entries(self) -> list[tuple[int, int]]:
        """Returns the tags and values of the dynamic section, up to DT_NULL."""
        segment = self.segment(PT_DYNAMIC)
        if segment is None:
            return []
        layout = struct.Struct(self.order + ("QQ" if self.word_size == 8 else "II"))
        count = min(segment.size // layout.size, MAX_DYNAMIC_ENTRIES)
        entries = []
        for tag, value in layout.iter_unpack(self.blob.read(segment.offset, count * layout.size)):
            if not tag:
                break
            entries.append((tag, value))
        return entries

    def build_id(self) -> str | None:
        areas = [
            (s.offset, s.size, s.align)
            for s in self.sections
            if s.type == SHT_NOTE and (s.flags & SHF_ALLOC or s.name == ".note.gnu.build-id")
        ]
        if not self.sections:
            areas = [(s.offset, s.size, s.align) for s in self.segments if s.type == PT_NOTE]
        for offset, size, align in areas[:_NOTE_AREAS]:
            notes = self.blob.read(offset, min(size, _NOTE_BYTES))
            pad = 7 if align == 8 else 3
            at = 0
            while at + 12 <= len(notes):
                name_size, value_size, kind = struct.unpack_from(self.order + "III", notes, at)
                value_at = (at + 12 + name_size + pad) & ~pad
                if kind == _NT_GNU_BUILD_ID and notes[at + 12 : at + 12 + name_size] == b"GNU\0":
                    return notes[value_at : value_at + value_size].hex() or None
                at = (value_at + value_size + pad) & ~pad
        return None

    def _table(
        self, what: str, layout: str, offset: int, entry_size: int, count: int
    ) -> list[tuple[int, ...]]:
        layout = self.order + layout
        if entry_size != struct.calcsize(layout):
            raise MalformedInput(f"{what} have the wrong size, {entry_size} bytes")
        if offset + entry_size * count > self.blob.size:
            raise MalformedInput(f"{what} end past the end of the file", "the file may be truncated")
        return list(struct.iter_unpack(layout, self.blob.read(offset, entry_size * count)))

    def _read_segments(self, offset: int, entry_size: int, count: int) -> None:
        if not offset or not count:
            return
        wide = self.word_size == 8
        for row in self._table("program headers", "IIQQQQQQ" if wide else "8I", offset, entry_size, count):
            if wide:
                self.segments.append(Segment(row[0], row[1], row[2], row[3], row[5], row[7]))
            else:
                self.segments.append(Segment(row[0], row[6], row[1], row[2], row[4], row[7]))

    def _read_sections(self, offset: int, entry_size: int, count: int, names_index: int) -> None:
        if not offset:
            return
        layout = "IIQQQQIIQQ" if self.word_size == 8 else "10I"
        if not count or names_index == _SHN_XINDEX:  # Too large for the ELF header: section 0 has them.
            first = self._table("section headers", layout, offset, entry_size, 1)[0]
            count = count or first[5]
            names_index = first[6] if names_index == _SHN_XINDEX else names_index
        if count > MAX_SECTIONS:
            raise LimitExceeded(f"{count:,} sections are more than the limit of {MAX_SECTIONS:,}")
        rows = self._table("section headers", layout, offset, entry_size, count)
        if names_index and names_index >= count:
            raise MalformedInput(f"section names are said to be in section {names_index}, of {count}")
        names = b""
        if names_index:
            names = self.contents(Section(names_index, ".shstrtab", rows[names_index]), MAX_STRING_TABLE)
        for index, row in enumerate(rows):
            name = string_at(names, row[0], _SECTION_NAME)
            section = Section(index, name, row)
            if self.type == ET_REL and section.flags & SHF_ALLOC:
                section.vaddr = section.offset  # All are at 0 until they are linked; keep them apart.
            self.sections.append(section)
            if section.has_contents:
                self._by_name.setdefault("." + name[2:] if name.startswith(".zdebug") else name, section)


def string_at(table: bytes, offset: int, limit: int = MAX_NAME) -> str:
    """Returns the NUL-terminated string at `offset` of a string table; empty outside it."""
    if offset >= len(table):
        return ""
    end = table.find(b"\0", offset, offset + limit)
    return decode_name(table[offset : end if end >= 0 else offset + limit])


def _check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise LimitExceeded(f"section {name} holds {size:,} bytes; the limit is {limit:,}")
