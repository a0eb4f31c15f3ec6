"""Finds the GOT slot of a PLT entry, which begins with `larl %r1,SLOT`."""

from unwind_audit.unwind.elf.file import Elf


def got_slot(elf: Elf, code: bytes, vaddr: int) -> int | None:
    return vaddr + 2 * int.from_bytes(code[2:6], "big", signed=True) if code.startswith(b"\xc0\x10") else None
