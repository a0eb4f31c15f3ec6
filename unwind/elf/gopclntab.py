"""Reads Go's own table of functions, which survives stripping. The layouts are those of runtime/symtab.go."""

# Hot: compiled by mypyc.

import re
import struct
from typing import Final

from unwind_audit.errors import LimitExceeded, MalformedInput
from unwind_audit.unwind.elf.file import ET_REL, MAX_STRING_TABLE, Elf, string_at
from unwind_audit.unwind.elf.relocations import loaded_pointer
from unwind_audit.unwind.elf.words import Reader

MAX_GO_FUNCTIONS: Final = 4_000_000
# The low byte of the magic number.
_GO_1_2: Final = 0xFB
_GO_1_16: Final = 0xFA
_GO_1_18: Final = 0xF0
_GO_1_20: Final = 0xF1
_FLAGS_AT: Final = {_GO_1_2: 0, _GO_1_16: 33, _GO_1_18: 33, _GO_1_20: 37}
_MODULE_TEXT: Final = 22  # The word of runtime.moduledata that holds the address of the code.
_NAME: Final = 512  # Bytes of a name that are kept: those of generic functions spell out whole types.
_WINDOW: Final = 1 << 20
# The runtime, and assembly that belongs to no package. The group is what is called without a frame by design.
_RUNTIME: Final = re.compile(
    rb"(runtime\.(?:morestack|duffzero|duffcopy))|runtime[./]|internal/|syscall\.[rR]aw"
    rb"|reflect\.(?:makeFuncStub|methodValueCall)|\w{0,64}+\0"
)


class GoFunction:
    def __init__(self, start: int, end: int, record: int, names: bytes, name_offset: int) -> None:
        self.start = start
        self.end = end
        self.record = record  # The address of its fields, from the offset of its name on.
        self._names = names
        self._name_offset = name_offset

    @property
    def name(self) -> str:
        return string_at(self._names, self._name_offset, _NAME)

    def is_runtime(self) -> bool:
        return _RUNTIME.match(self._names, self._name_offset) is not None

    def is_millicode(self) -> bool:
        match = _RUNTIME.match(self._names, self._name_offset)
        return match is not None and match.lastindex == 1


class GoTable:
    def __init__(
        self, functions: list[GoFunction], values: int, instruction_unit: int, flags_at: int
    ) -> None:
        self.functions = functions  # In address order.
        self.values = values  # The address that the offsets of the tables by pc count from.
        self.instruction_unit = instruction_unit  # In bytes.
        self.flags_at = flags_at  # In a function's record; 0 if it has none.


def go_functions(elf: Elf) -> list[GoFunction]:
    """Returns Go's functions in address order; none if the file is not Go's."""
    table = go_table(elf)
    return [] if table is None else table.functions


def go_table(elf: Elf) -> GoTable | None:
    vaddr = _find_table(elf) if elf.type != ET_REL else None
    if vaddr is None:
        return None
    try:
        return _read_table(elf, vaddr)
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


def _read_table(elf: Elf, vaddr: int) -> GoTable | None:
    word = "Q" if elf.word_size == 8 else "I"
    magic, unit, count, _, *fields = struct.unpack(
        f"{elf.order}I2xBx8{word}", elf.read_vaddr(vaddr, 8 + 8 * elf.word_size)
    )
    version = magic ^ 0xFFFFFF00
    if version in (_GO_1_18, _GO_1_20):
        entry, text, names, names_end, table = "I", _text_start(elf, vaddr), fields[1], fields[2], fields[5]
        records, values_at = table, fields[4]
    elif version == _GO_1_16:
        entry, text, names, names_end, table = word, 0, fields[0], fields[1], fields[4]
        records, values_at = table, fields[3]
    elif version == _GO_1_2:
        entry, text, names, names_end, table, records = word, 0, 0, elf.blob.size, 8 + elf.word_size, 0
        values_at = 0
    else:  # A later Go, or an obfuscator: the code is still judged, as any code without a table is.
        return None
    if count > MAX_GO_FUNCTIONS:
        raise LimitExceeded(f".gopclntab has {count:,} functions; the limit is {MAX_GO_FUNCTIONS:,}")
    layout = f"{elf.order}{2 * count + 1}{entry}"  # Pairs of start and record, then the end.
    values = struct.unpack(layout, elf.read_vaddr(vaddr + table, struct.calcsize(layout)))
    strings = elf.read_vaddr(vaddr + names, min(max(0, names_end - names), MAX_STRING_TABLE))
    # A function's record has its start, then the offset of its name.
    fields_size = min(max(values[1::2], default=0) + 4, MAX_STRING_TABLE)
    first_record = vaddr + records + struct.calcsize(entry)
    name_fields = elf.read_vaddr(first_record, fields_size)
    reader = Reader(".gopclntab", name_fields, 0, elf.word_size, elf.big_endian)
    functions: list[GoFunction] = []
    for index in range(0, 2 * count, 2):
        start: int = values[index]
        end: int = values[index + 2]
        if end < start:
            raise MalformedInput(".gopclntab is not in address order")
        reader.at = values[index + 1]
        record = first_record + reader.at
        functions.append(GoFunction(text + start, text + end, record, strings, reader.unsigned(4)))
    return GoTable(functions, vaddr + values_at, unit, _FLAGS_AT[version])


def _text_start(elf: Elf, vaddr: int) -> int:
    """Returns where Go's code begins. Go 1.26 leaves it out of the table's header."""
    if text := loaded_pointer(elf, vaddr + 8 + 2 * elf.word_size):
        return text
    if module := elf.section(".go.module"):
        return loaded_pointer(elf, module.vaddr + _MODULE_TEXT * elf.word_size)
    section = elf.section(".text")
    return section.vaddr if section else 0
