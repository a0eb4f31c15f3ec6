"""Tells what a file is, and whether a profiler could ever meet its code."""

import re

from unwind_audit.auditor.inputs.archives import ar
from unwind_audit.auditor.inputs.refs import Kind
from unwind_audit.unwind.elf import file as e
from unwind_audit.unwind.elf.file import Elf

HEAD_SIZE = 64
OTHER_SYSTEM = "code for another operating system"

_KERNEL_CONFIG = re.compile(r"(?:^|/)config-\d+\.\d+[^/]*(?<!\.gz)$|/modules/\d+\.\d+[^/]*/config$")
_OBJECT_SUFFIXES = (".o", ".obj", ".lo", ".os", ".syso", ".ko", ".ko.debug", ".mod", ".module")
_DEBUG_FILE_PLACES = re.compile(r"/usr/lib/debug/|/\.debug/|\.debug$|/buildid/\w+/debuginfo$")
_TEST_DATA = re.compile(r"/(tests?|test[-_]?(data|suite|files)|fixtures)/", re.IGNORECASE)
_COMMANDS = re.compile(r"(/usr(/local)?)?/s?bin/[^/]+")
_BARE_METAL_PLACES = re.compile(r"^(/usr)?/lib/(firmware|grub|u-boot)/|^/boot/")
_NOT_LIBRARIES = (b"debian-binary", b"__.PKGDEF")  # The first member of a .deb, and of a Go package.
_OTHER_SYSTEMS_SECTIONS = (
    ".note.openbsd.ident",
    ".note.netbsd.ident",
    ".note.android.ident",
    ".SUNW_version",
)
# Mach-O, alone or for several processors; PE; and AIX's XCOFF.
_OTHER_FORMATS = (
    b"\xcf\xfa\xed\xfe",
    b"\xce\xfa\xed\xfe",
    b"\xca\xfe\xba\xbe",
    b"MZ",
    b"\x01\xf7",
    b"\x01\xdf",
)
_LIBRARY_SUFFIXES = (".so", ".dylib", ".jnilib", ".dll", ".pyd", ".a")
# A jar's loader picks a library by such a word in its path. The files of these systems do not all say so.
_OTHER_SYSTEM = re.compile(r"(?<![a-z])(android|(free|net|open|dragonfly)bsd|solaris|sunos)(?![a-z])", re.I)
_LINUX_ABIS = (0, 3, 64, 97)  # System V, GNU, and two of Arm.
_NOT_PROCESSORS = {
    0: "no machine, as in Guile objects",
    23: "a Cell SPU",
    83: "an AVR microcontroller",
    105: "an MSP430 microcontroller",
    144: "a TI PRU",
    190: "an NVIDIA GPU",
    205: "an Intel GPU",
    224: "an AMD GPU",
    247: "BPF",
}


def kind_of(path: str, head: bytes) -> Kind | None:
    """Returns the kind of a file in a package or a tree, or None if it is not worth reading."""
    if head.startswith(e.MAGIC):
        kind = int.from_bytes(head[16:18], "big" if head[5:6] == b"\2" else "little")
        if (
            kind == e.ET_REL
        ):  # Objects and kernel modules never run as they are, but dwz writes this type too.
            return None if path.endswith(_OBJECT_SUFFIXES) else Kind.ELF
        return Kind.ELF if kind in (e.ET_EXEC, e.ET_DYN) or len(head) < 18 else None
    if head.startswith((ar.MAGIC, ar.THIN_MAGIC)):
        return None if head[8:].startswith(_NOT_LIBRARIES) else Kind.STATIC_ARCHIVE
    return Kind.KERNEL_CONFIG if is_kernel_config(path) else None


def is_kernel_config(path: str) -> bool:
    return "config" in path and bool(_KERNEL_CONFIG.search(path))


def is_bare_metal_place(installed: str) -> bool:
    """Tells whether files here may only look like ELF, so that they are not even parsed."""
    return bool(_BARE_METAL_PLACES.match(installed))


def why_foreign(elf: Elf) -> str:
    """Says why this is not code for a Linux process, and returns nothing if it is."""
    if elf.machine in _NOT_PROCESSORS:
        return f"code for {_NOT_PROCESSORS[elf.machine]}"
    names = {section.name for section in elf.sections}
    if elf.os_abi not in _LINUX_ABIS or not names.isdisjoint(_OTHER_SYSTEMS_SECTIONS):
        return OTHER_SYSTEM
    if ".init.text" in names and not names.isdisjoint(("__ksymtab", "__param", ".modinfo")):
        return "a kernel"
    return ""


def is_for_another_system(path: str, head: bytes, *, in_jar: bool) -> bool:
    """Tells whether a file of a wheel, a jar or a conda package is a library that Linux never loads."""
    if head.startswith(e.MAGIC):
        return in_jar and bool(_OTHER_SYSTEM.search(path))
    return path.endswith(_LIBRARY_SUFFIXES) and head.startswith(_OTHER_FORMATS)


def is_test_data(path: str) -> bool:
    return bool(_TEST_DATA.search(path))


def is_debug_file(elf: Elf, path: str = "") -> bool:
    """Tells a debug file, which keeps its binary's section headers without their contents."""
    code = [section for section in elf.sections if section.flags & e.SHF_EXECINSTR and section.size]
    if code and not any(section.has_contents for section in code):
        return True
    if any(section.name == ".dynamic" and section.type == e.SHT_NOBITS for section in elf.sections):
        return True
    # An unstripped copy serves as well, as glibc ships for its dynamic linker and debuginfod may send.
    in_place = _DEBUG_FILE_PLACES.search(path) and not _COMMANDS.fullmatch(path)
    return bool(in_place and elf.section(".debug_info"))


def is_dwz_file(elf: Elf) -> bool:
    loaded = any(section.flags & e.SHF_ALLOC and section.type != e.SHT_NOTE for section in elf.sections)
    return not loaded and any(section.name.startswith((".debug_", ".zdebug_")) for section in elf.sections)


def is_debug_link(installed: str) -> bool:
    """Tells whether the debug-file rules care about a symbolic link here."""
    return "/.build-id/" in installed or installed.endswith(".debug")
