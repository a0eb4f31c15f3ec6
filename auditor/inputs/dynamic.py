"""What the dynamic linker reads of a binary."""

from dataclasses import dataclass

from unwind_audit.text import decode_name
from unwind_audit.unwind.elf.file import ET_EXEC, PT_INTERP, Elf

_MAX_STRING = 1024
_DT_NEEDED, _DT_STRTAB, _DT_SONAME, _DT_FLAGS_1 = 1, 5, 14, 0x6FFFFFFB
_DF_1_PIE = 0x08000000


@dataclass(frozen=True, slots=True)
class Dynamic:
    is_program: bool
    interpreter: str | None
    soname: str | None
    needed: tuple[str, ...]


def read_dynamic(elf: Elf) -> Dynamic:
    entries = elf.dynamic_entries()
    values = dict(entries)

    def string(offset: int) -> str:
        return _string(elf.read_vaddr(values.get(_DT_STRTAB, 0) + offset, _MAX_STRING))

    segment = elf.segment(PT_INTERP)
    interpreter = _string(elf.blob.read(segment.offset, min(segment.size, _MAX_STRING))) if segment else None
    soname = string(values[_DT_SONAME]) if _DT_SONAME in values else None
    # libc has an interpreter too, so that it can print its version.
    is_program = elf.type == ET_EXEC or values.get(_DT_FLAGS_1, 0) & _DF_1_PIE or (interpreter and not soname)
    needed = tuple(string(value) for tag, value in entries if tag == _DT_NEEDED)
    return Dynamic(bool(is_program), interpreter, soname, needed)


def _string(data: bytes) -> str:
    return decode_name(data.partition(b"\0")[0])
