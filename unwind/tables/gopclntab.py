"""Go's own table of functions, which survives stripping. The layouts are those of runtime/symtab.go."""

import re
import struct
from dataclasses import dataclass

from unwind_audit.errors import LimitExceeded, MalformedInput
from unwind_audit.unwind.elf import ET_REL, MAX_STRING_TABLE, Elf, string_at
from unwind_audit.unwind.relocations import loaded_pointer

MAX_GO_FUNCTIONS = 4_000_000
_GO_1_2, _GO_1_16, _GO_1_18, _GO_1_20 = 0xFB, 0xFA, 0xF0, 0xF1  # The low byte of the magic number.
_MODULE_TEXT = 22  # The word of runtime.moduledata that holds the address of the code.
_NAME = 512  # Bytes of a name that are kept: those of generic functions spell out whole types.
_WINDOW = 1 << 20
# The runtime, and assembly that belongs to no package.
_RUNTIME = re.compile(
    r"runtime[./]|internal/|syscall\.(?:raw|Raw)|reflect\.(?:makeFuncStub|methodValueCall)|\w*$"
)
# Called before a frame exists or without one, by design.
_MILLICODE = ("runtime.morestack", "runtime.duffzero", "runtime.duffcopy")


@dataclass(frozen=True, slots=True)
class GoFunction:
    start: int
    end: int
    name: str

    @property
    def is_runtime(self) -> bool:
        return _RUNTIME.match(self.name) is not None

    @property
    def is_millicode(self) -> bool:
        return self.name.startswith(_MILLICODE)


def go_functions(elf: Elf) -> list[GoFunction]:
    """In address order; none if the file is not Go's."""
    vaddr = _find_table(elf) if elf.type != ET_REL else None
    if vaddr is None:
        return []
    try:
        return sorted(_read_table(elf, vaddr), key=lambda function: function.start)
    except struct.error as error:
        raise MalformedInput(".gopclntab ends too soon") from error


def _find_table(elf: Elf) -> int | None:
    if section := elf.section(".gopclntab") or elf.section(".data.rel.ro.gopclntab"):
        return section.vaddr
    # An external linker merges the table of a position-independent program into this section.
    section = elf.section(".data.rel.ro")
    if section is None or not (elf.section(".go.buildinfo") or elf.section(".note.go.buildid")):
        return None
    version = rb"[\xf0\xf1\xfa\xfb]"
    magic = rb"\xff\xff\xff" + version if elf.big_endian else version + rb"\xff\xff\xff"
    header = re.compile(magic + rb"\0\0[\x01\x02\x04]" + bytes([elf.word_size]))
    for vaddr in range(section.vaddr, section.vaddr + min(section.size, elf.blob.size), _WINDOW):
        if match := header.search(elf.read_vaddr(vaddr, _WINDOW + 8)):
            return vaddr + match.start()
    return None


def _read_table(elf: Elf, vaddr: int) -> list[GoFunction]:
    word = "Q" if elf.word_size == 8 else "I"
    magic, count, _, *fields = struct.unpack(
        f"{elf.order}I4x8{word}", elf.read_vaddr(vaddr, 8 + 8 * elf.word_size)
    )
    version = magic ^ 0xFFFFFF00
    if version in (_GO_1_18, _GO_1_20):
        entry, text, names, names_end, table = "I", _text_start(elf, vaddr), fields[1], fields[2], fields[5]
        records = table
    elif version == _GO_1_16:
        entry, text, names, names_end, table = word, 0, fields[0], fields[1], fields[4]
        records = table
    elif version == _GO_1_2:
        entry, text, names, names_end, table, records = word, 0, 0, elf.blob.size, 8 + elf.word_size, 0
    else:  # A later Go, or an obfuscator: the code is still judged, as any code without a table is.
        return []
    if count > MAX_GO_FUNCTIONS:
        raise LimitExceeded(f".gopclntab has {count:,} functions; the limit is {MAX_GO_FUNCTIONS:,}")
    layout = f"{elf.order}{2 * count + 1}{entry}"  # Pairs of start and record, then the end.
    values = struct.unpack(layout, elf.read_vaddr(vaddr + table, struct.calcsize(layout)))
    strings = elf.read_vaddr(vaddr + names, min(max(0, names_end - names), MAX_STRING_TABLE))
    offsets = values[1::2]
    # A function's record has its start, then the offset of its name.
    fields_size = min(max(offsets, default=0) + 4, MAX_STRING_TABLE)
    name_fields = elf.read_vaddr(vaddr + records + struct.calcsize(entry), fields_size)
    return [
        GoFunction(text + start, text + end, string_at(strings, elf.number(name_fields[at : at + 4]), _NAME))
        for start, at, end in zip(values[::2], offsets, values[2::2], strict=False)
        if end > start
    ]


def _text_start(elf: Elf, vaddr: int) -> int:
    """Go 1.26 leaves it out of the table's header."""
    if text := loaded_pointer(elf, vaddr + 8 + 2 * elf.word_size):
        return text
    if module := elf.section(".go.module"):
        return loaded_pointer(elf, module.vaddr + _MODULE_TEXT * elf.word_size)
    section = elf.section(".text")
    return section.vaddr if section else 0
