"""Finds the GOT slot of a PLT entry, which begins with `auipc t3,HIGH` and `ld t3,LOW(t3)`."""

import struct

from unwind_audit.unwind.elf.file import Elf


def got_slot(elf: Elf, code: bytes, vaddr: int) -> int | None:
    auipc, ld = struct.unpack_from("<ii", code.ljust(8, b"\0"))
    return (
        vaddr + (auipc & ~0xFFF) + (ld >> 20) if auipc & 0xFFF == 0xE17 and ld & 0xFFFFF == 0xE3E03 else None
    )
