"""Finds the GOT slot of a PLT entry: `add ip,pc,#HIGH`, `add ip,ip,#MIDDLE` and `ldr pc,[ip,#LOW]!`."""

import struct

from unwind_audit.unwind.elf.file import Elf

_FROM_THUMB = b"\x78\x47"  # bx pc, which a nop follows.


def got_slot(elf: Elf, code: bytes, vaddr: int) -> int | None:
    at = 4 if code.startswith(_FROM_THUMB) else 0
    high, middle, low = struct.unpack_from("<III", code.ljust(16, b"\0"), at)
    if (high >> 8, middle >> 8, low >> 12) != (0xE28FC6, 0xE28CCA, 0xE5BCF):
        return None
    return int(vaddr + at + 8 + ((high & 0xFF) << 20) + ((middle & 0xFF) << 12) + (low & 0xFFF))
