"""Writes the first entry of DWARF 4 compile units, for little-endian 64-bit files."""

import struct
from dataclasses import dataclass

from support.elfwriter import Section

C, ASSEMBLY, RUST = 0x0C, 0x8001, 0x1C
FLAGGED = "GNU C17 13.2.1 -O2 -fno-omit-frame-pointer"
UNFLAGGED = "GNU C17 13.2.1 -O2"


@dataclass
class Unit:
    """A name or producer that is a number is an offset into the dwz file's strings."""

    name: str | int
    producer: str | int
    start: int = 0x1000
    size: int = 16
    language: int = C


def dwarf(*units):
    info, abbreviations, strings = bytearray(), bytearray(), bytearray(1)
    for unit in units:
        forms, body = [], b"\1"
        for text in (unit.name, unit.producer):
            forms.append(b"\x0e" if isinstance(text, str) else b"\xa1\x3e")  # strp, GNU_strp_alt
            body += struct.pack("<I", len(strings) if isinstance(text, str) else text)
            strings += text.encode() + b"\0" if isinstance(text, str) else b""
        body += struct.pack("<HQQ", unit.language, unit.start, unit.size)
        info += struct.pack("<IHIB", len(body) + 7, 4, len(abbreviations), 8) + body
        # compile_unit: name, producer, language (data2), low_pc (addr), high_pc (data8)
        abbreviations += b"\1\x11\0\x03" + forms[0] + b"\x25" + forms[1] + b"\x13\x05\x11\x01\x12\x07\0\0\0"
    named = {".debug_info": info, ".debug_abbrev": abbreviations, ".debug_str": strings}
    return [Section(name, bytes(data)) for name, data in named.items()]
