"""Finds the GOT slot of a PLT entry, or of a call that was compiled with -fno-plt."""

import re

from unwind_audit.unwind.elf.file import Elf

# An optional endbr and bnd, then a call or jump through disp32 (from rip on x86_64) or through disp32(%ebx).
_THROUGH_SLOT = re.compile(rb"(?:\xf3\x0f\x1e[\xfa\xfb])?\xf2?\xff(?:[\x15\x25]|(\xa3))(....)", re.DOTALL)
_DT_PLTGOT = 3


def got_slot(elf: Elf, code: bytes, vaddr: int) -> int | None:
    match = _THROUGH_SLOT.match(code)
    if match is None or (match[1] and elf.word_size == 8):
        return None
    offset = int.from_bytes(match[2], "little", signed=True)
    if match[1]:
        return dict(elf.dynamic_entries()).get(_DT_PLTGOT, 0) + offset
    return vaddr + match.end() + offset if elf.word_size == 8 else offset
