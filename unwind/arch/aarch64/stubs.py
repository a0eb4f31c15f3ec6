"""Finds the GOT slot of a PLT entry, which begins with `adrp x16,PAGE` and `ldr x17,[x16,OFFSET]`."""

import struct

from unwind_audit.unwind.elf.file import Elf

_BTI_C = bytes.fromhex("5f2403d5")


def got_slot(elf: Elf, code: bytes, vaddr: int) -> int | None:
    at = 4 if code.startswith(_BTI_C) else 0
    adrp, ldr = struct.unpack_from("<II", code.ljust(12, b"\0"), at)
    if adrp & 0x9F00001F != 0x90000010 or ldr & 0xFFC003FF != 0xF9400211:
        return None
    pages = (adrp >> 3 & 0x1FFFFC | adrp >> 29 & 3) - (adrp >> 2 & 0x200000)
    return int((vaddr + at & ~0xFFF) + (pages << 12) + 8 * (ldr >> 10 & 0xFFF))
