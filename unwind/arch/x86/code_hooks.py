"""The calls that compilers put ahead of an x86 function's frame: of __morestack and of __fentry__."""

# Hot: compiled by mypyc.

import re
from typing import Final

from unwind_audit.unwind.elf.file import MAX_STRING_TABLE, Elf
from unwind_audit.unwind.elf.relocations import symbol_rows
from unwind_audit.unwind.verdicts.isa import any_run_of

# The sizes that -fsplit-stack passes in r10 and r11 or on the stack, then `call __morestack; ret`.
_MORESTACK: Final = re.compile(
    rb"(?:\x41\xba....(?:\x45\x31\xdb|\x41\xbb....)|(?:\x6a.|\x68....){2})\xe8....\xc3\Z", re.DOTALL
)
_LONGEST_SIZES: Final = 12
# endbr, and the nops of -fpatchable-function-entry.
_NOPS: Final = any_run_of(
    rb"\xf3\x0f\x1e.|\x66*\x2e?(?:\x90|\x0f\x1f(?:\x00|\x40.|\x44..|\x80....|\x84.....))"
)
_LONGEST_PATCH: Final = 64


def calls_morestack(code: bytes, start: int, at: int) -> bool:
    """Of the call at `at`, in the function at `start`."""
    if code[at + 5] != 0xC3:
        return False
    return _MORESTACK.search(code, max(start, at - _LONGEST_SIZES), at + 6) is not None


def comes_first(code: bytes, start: int, at: int) -> bool:
    """Whether only nops precede the instruction at `at`."""
    first = start + 4 if code[start] == 0xF3 else start
    if at - start > _LONGEST_PATCH or (first < at and code[first] not in (0x0F, 0x2E, 0x66, 0x90)):
        return False
    return _NOPS.fullmatch(code, start, at) is not None


def imports_fentry(elf: Elf) -> bool:
    is_dynamic = elf.section(".dynsym") is not None
    names, table = map(elf.section, (".dynstr", ".dynsym") if is_dynamic else (".strtab", ".symtab"))
    if names is None or table is None:
        return False
    offset = elf.contents(names, MAX_STRING_TABLE).find(b"__fentry__\0")
    # A static program defines it. So does the shared C library, whose own functions do not call it.
    return offset >= 0 and any(
        row[0] == offset and not (is_dynamic and row[2]) for row in symbol_rows(elf, table)
    )
