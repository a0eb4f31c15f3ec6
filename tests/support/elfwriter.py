"""Writes small ELF files and call frame tables, for any architecture on any host.

    data = program("x86_64", [keeping("x86_64", "main"), lacking("x86_64", "hash")], build_id="ab12")

`write_elf` takes sections as they are; `program` lays out functions and makes their tables and symbols.
"""

import struct
from dataclasses import dataclass

from unwind_audit.unwind import architecture
from unwind_audit.unwind.elf.blob import BytesBlob
from unwind_audit.unwind.elf.file import ET_DYN, ET_REL, PT_GNU_EH_FRAME, PT_INTERP, PT_LOAD, PT_NOTE, Elf

TEXT = 0x1000
EH_FRAME_HDR = 0x100000
EH_FRAME = 0x180000
ALLOC, CODE = 2, 6  # Section flags.

# The return column, and the CIE's instructions. Code alignment is always 1, data alignment minus a word.
_CIES = {
    "x86_64": (16, "0c0708 9001"),
    "i686": (8, "0c0404 8801"),
    "aarch64": (30, "0c1f00"),
    "s390x": (14, "0c0fa001"),
    "ppc64le": (65, "0c0100"),
    "ppc64": (65, "0c0100"),
    "riscv64": (1, "0c0200"),
    "arm": (14, "0c0d00"),
}
# Code and CFI of a function that makes one indirect call: with the flag, and without.
_CALLERS = {
    "x86_64": (
        ("55 4889e5 ffd0 5d c3", "41 0e10 8602 43 0d06 43 0c0708"),
        ("50 ffd0 58 c3", "41 0e10 43 0e08"),
    ),
    "i686": (("55 89e5 ffd0 5d c3", "41 0e08 8502 42 0d05 43 0c0404"), ("50 ffd0 58 c3", "41 0e08 43 0e04")),
    "aarch64": (
        ("fd7bbfa9 fd030091 00003fd6 fd7bc1a8 c0035fd6", "44 0e10 9d02 9e01 4c dd de 0e00"),
        ("fe0f1ff8 00003fd6 fe0741f8 c0035fd6", "44 0e10 9e02 48 de 0e00"),
    ),
    "s390x": (
        ("ebeff0700024 b90400ef a7fbff60 e3e0f0000024 0de1 ebeff1100004 07fe", "46 8e06 8f05 48 0ec002"),
        ("ebeff0700024 a7fbff60 0de1 ebeff1100004 07fe", "46 8e06 8f05 44 0ec002"),
    ),
    "riscv64": (
        ("4111 06e4 22e0 0008 0295 a260 0264 4101 8280", "42 0e10 44 8101 8802 42 0c0800 48 0c0200"),
        ("4111 06e4 0295 a260 4101 8280", "42 0e10 42 8101 46 0e00"),
    ),
}


@dataclass
class Section:
    name: str
    data: bytes = b""
    vaddr: int = 0
    flags: int = 0
    type: int = 1
    link: str = ""
    info: str = ""


@dataclass
class Function:
    """`code` and `cfi` are hexadecimal. With `cfi` None it has no FDE; with no name, no symbol."""

    name: str
    code: str
    cfi: str | None = ""
    thumb: bool = False


def keeping(arch, name="keeping"):
    return Function(name, *_CALLERS[arch][0])


def lacking(arch, name="lacking"):
    return Function(name, *_CALLERS[arch][1])


def load(data):
    return Elf(BytesBlob(data))


def _order(arch):
    return ">" if architecture.named(arch).big_endian else "<"


def frame_table(arch, fdes, vaddr=EH_FRAME, debug_frame=False, augmentation="zR"):
    """.eh_frame or .debug_frame for (start, size, hexadecimal instructions); and each FDE's offset."""
    order, word = _order(arch), architecture.named(arch).word_size
    column, initial = _CIES.get(arch, (31, "0c1d00"))

    def record(body):
        body += bytes(-len(body) % 4)
        return struct.pack(order + "I", len(body)) + body

    head = b"\xff\xff\xff\xff\1\0" if debug_frame else b"\0\0\0\0\1" + augmentation.encode() + b"\0"
    encoding = b"" if debug_frame else b"\1\x1b"
    table = bytearray(record(head + bytes([1, 0x80 - word, column]) + encoding + bytes.fromhex(initial)))
    offsets = []
    for start, size, instructions in fdes:
        offsets.append(len(table))
        if debug_frame:
            head = struct.pack(order + ("IQQ" if word == 8 else "III"), 0, start, size)
        else:
            head = struct.pack(order + "IiIB", len(table) + 4, start - (vaddr + len(table) + 8), size, 0)
        table += record(head + bytes.fromhex(instructions))
    return bytes(table) + (b"" if debug_frame else bytes(4)), offsets


def symbol_table(arch, symbols, name=".symtab"):
    """The two sections for (name, value, size) of functions in the first section."""
    order, wide = _order(arch), architecture.named(arch).word_size == 8
    strings, table = bytearray(1), bytearray(24 if wide else 16)
    for text, value, size in symbols:
        fields = (len(strings), 0x12, 1, value, size) if wide else (len(strings), value, size, 0x12, 1)
        table += struct.pack(order + ("IBxHQQ" if wide else "IIIBxH"), *fields)
        strings += text.encode("utf-8", "surrogateescape") + b"\0"
    names, kind = (".strtab", 2) if name == ".symtab" else (".dynstr", 11)
    return [Section(name, bytes(table), type=kind, link=names), Section(names, bytes(strings), type=3)]


def program(arch, functions, *, table=".eh_frame", header=True, symbols=".symtab", sections=(), **options):
    """Functions follow each other from TEXT, each aligned to 16 bytes. `table` and `symbols` may be None."""
    text, fdes, names = bytearray(), [], []
    for function in functions:
        text += bytes(-len(text) % 16)
        start, code = TEXT + len(text), bytes.fromhex(function.code)
        text += code
        if function.cfi is not None:
            fdes.append((start, len(code), function.cfi))
        if function.name:
            names.append((function.name, start + function.thumb, len(code)))
    made = [Section(".text", bytes(text), TEXT, CODE)]
    if table == ".debug_frame":
        made.append(Section(table, frame_table(arch, fdes, debug_frame=True)[0]))
    elif table:
        data, offsets = frame_table(arch, fdes)
        index = b"\1\x1b\3\x3b" + struct.pack(_order(arch) + "iI", EH_FRAME - EH_FRAME_HDR - 4, len(fdes))
        for (start, _, _), offset in zip(fdes, offsets, strict=True):
            index += struct.pack(_order(arch) + "ii", start - EH_FRAME_HDR, EH_FRAME + offset - EH_FRAME_HDR)
        made += [Section(".eh_frame_hdr", index, EH_FRAME_HDR, ALLOC)] if header else []
        made.append(Section(table, data, EH_FRAME, ALLOC))
    made += symbol_table(arch, names, symbols) if symbols else []
    return write_elf(arch, [*made, *sections], **options)


def write_elf(arch, sections, *, type=ET_DYN, entry=0, build_id=None, machine=None, section_headers=True):
    """Each allocated section gets a segment of its own. `machine` overrides the architecture's e_machine."""
    known, order = architecture.named(arch), _order(arch)
    wide = known.word_size == 8
    sections = list(sections)
    if build_id:
        note = struct.pack(order + "III", 4, len(build_id) // 2, 3) + b"GNU\0" + bytes.fromhex(build_id)
        sections.append(Section(".note.gnu.build-id", note + bytes(-len(note) % 4), 0x200, ALLOC, 7))
    names = ["", *(section.name for section in sections), ".shstrtab"]
    strings = "\0".join(names).encode() + b"\0"
    sections.append(Section(".shstrtab", strings, type=3))

    sizes = (64, 56, 64) if wide else (52, 32, 40)
    body, headers, segments = bytearray(sizes[0]), [bytes(sizes[2])], []
    for section in sections:
        body += bytes(-len(body) % 16)
        place = (len(body), section.vaddr, section.vaddr, len(section.data), len(section.data))
        if section.flags & ALLOC and section.type != 8 and type != ET_REL:
            extra = {".eh_frame_hdr": PT_GNU_EH_FRAME, ".interp": PT_INTERP, ".dynamic": 2}.get(section.name)
            for kind in filter(None, (PT_LOAD, PT_NOTE if section.type == 7 else extra)):
                flags = 5 if section.flags & 4 else 4
                fields = (kind, flags, *place, 4) if wide else (kind, *place, flags, 4)
                segments.append(struct.pack(order + ("II6Q" if wide else "8I"), *fields))
        name = strings.index(b"\0" + section.name.encode() + b"\0") + 1
        fields = (name, section.type, section.flags, section.vaddr, len(body), len(section.data))
        links = (names.index(section.link), names.index(section.info))
        entry_size = known.word_size * {2: 4 - wide, 11: 4 - wide, 4: 3, 9: 2}.get(section.type, 0)
        headers.append(struct.pack(order + ("II4QIIQQ" if wide else "10I"), *fields, *links, 4, entry_size))
        body += section.data if section.type != 8 else b""
    body += bytes(-len(body) % 8)
    segments_at = len(body) if segments else 0
    body += b"".join(segments)
    headers_at, count = (len(body), len(headers)) if section_headers else (0, 0)
    body += b"".join(headers[:count])
    ident = b"\x7fELF" + bytes([2 if wide else 1, 2 if known.big_endian else 1, 1]) + bytes(9)
    fields = (type, machine or known.machine, 1, entry, segments_at, headers_at, 0, sizes[0], sizes[1])
    fields += (len(segments), sizes[2], count, max(count - 1, 0))
    body[: sizes[0]] = ident + struct.pack(order + ("HHIQQQI6H" if wide else "HHIIIII6H"), *fields)
    return bytes(body)
