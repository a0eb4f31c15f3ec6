"""Tells firmware, which no Linux process runs, from a statically linked program."""

from unwind_audit.auditor.scan.dynamic import read_dynamic
from unwind_audit.unwind import architecture
from unwind_audit.unwind.elf.file import PT_DYNAMIC, PT_INTERP, Elf

_PT_GNU_STACK = 0x6474E551
_START_UP_SECTIONS = (".init", ".fini", ".init_array", ".fini_array")


def is_firmware(elf: Elf, installed: str, package_arch: str, executable: bool) -> bool:
    """It lacks what a C library for Linux adds, and is for another machine or is installed as data."""
    if elf.section(".note.ABI-tag") or elf.section(".gopclntab"):
        return False
    own, host = architecture.of_elf(elf), architecture.named(package_arch)
    elsewhere = package_arch == "noarch" or (host is not None and (own is None or host.family != own.family))
    as_data = installed.startswith("/usr/share/")
    if not any(segment.type in (PT_INTERP, PT_DYNAMIC, _PT_GNU_STACK) for segment in elf.segments):
        return elsewhere or as_data if own else not (elf.section(".eh_frame") or elf.build_id())
    # A linker for Linux adds those segments to firmware too, so this takes two signs of three.
    if elsewhere + as_data + (not executable) < 2 or not elf.sections:
        return False
    dynamic = read_dynamic(elf)
    return dynamic.is_program and not dynamic.needed and not any(map(elf.section, _START_UP_SECTIONS))
