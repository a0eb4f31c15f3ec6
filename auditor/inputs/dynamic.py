"""Reads what the dynamic linker reads of a binary."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from unwind_audit.frozen import frozen
from unwind_audit.text import decode_name
from unwind_audit.unwind.elf.file import ET_EXEC, PT_INTERP, Elf

_MAX_STRING = 1024
_MAX_RUN_PATH = 1 << 16
_DT_NEEDED, _DT_STRTAB, _DT_SONAME, _DT_RPATH, _DT_RUNPATH, _DT_FLAGS_1 = 1, 5, 14, 15, 29, 0x6FFFFFFB
_DF_1_PIE = 0x08000000
_ORIGIN = re.compile(r"\$ORIGIN\b|\$\{ORIGIN\}")
_LIB = re.compile(r"\$LIB\b|\$\{LIB\}")


@frozen
class Dynamic:
    is_program: bool
    interpreter: str | None
    soname: str | None
    needed: tuple[str, ...]
    rpath: tuple[str, ...]  # Empty if there is a `runpath`, which overrides it.
    runpath: tuple[str, ...]


def read_dynamic(elf: Elf) -> Dynamic:
    entries = elf.dynamic_entries()
    values = dict(entries)

    def string(offset: int, most: int = _MAX_STRING) -> str:
        return _string(elf.read_vaddr(values.get(_DT_STRTAB, 0) + offset, most))

    def folders(tag: int) -> tuple[str, ...]:
        return tuple(filter(None, string(values[tag], _MAX_RUN_PATH).split(":"))) if tag in values else ()

    segment = elf.segment(PT_INTERP)
    interpreter = _string(elf.blob.read(segment.offset, min(segment.size, _MAX_STRING))) if segment else None
    soname = string(values[_DT_SONAME]) if _DT_SONAME in values else None
    # libc has an interpreter too, so that it can print its version.
    is_program = elf.type == ET_EXEC or values.get(_DT_FLAGS_1, 0) & _DF_1_PIE or (interpreter and not soname)
    needed = tuple(string(value) for tag, value in entries if tag == _DT_NEEDED)
    rpath = () if _DT_RUNPATH in values else folders(_DT_RPATH)
    return Dynamic(bool(is_program), interpreter, soname, needed, rpath, folders(_DT_RUNPATH))


def expand_run_path(folders: Iterable[str], origin: str) -> Iterator[str]:
    """Yields the folders with $ORIGIN filled in, and with each value that $LIB commonly has."""
    for folder in folders:
        for each in dict.fromkeys(_LIB.sub(name, folder) for name in ("lib64", "lib")):
            yield posixpath.normpath(origin.join(_ORIGIN.split(each)))


def _string(data: bytes) -> str:
    return decode_name(data.partition(b"\0")[0])
