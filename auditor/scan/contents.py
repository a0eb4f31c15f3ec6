"""Gathers the facts of a package's files, one file at a time."""

import posixpath
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from unwind_audit.auditor.inputs import triage
from unwind_audit.auditor.inputs.dynamic import read_dynamic
from unwind_audit.auditor.inputs.paths import below_root
from unwind_audit.auditor.inputs.refs import Kind
from unwind_audit.auditor.scan import debug
from unwind_audit.auditor.scan.code.facts import code_facts
from unwind_audit.auditor.scan.code.units import unit_facts
from unwind_audit.auditor.scan.kernel_config import kernel_facts
from unwind_audit.auditor.scan.static import static_facts
from unwind_audit.auditor.store.call_paths import is_on_call_paths
from unwind_audit.errors import MalformedInput
from unwind_audit.rules.config.arches import NO_ARCH, canonical_arch, is_arch
from unwind_audit.rules.facts.code import CodeFacts
from unwind_audit.rules.facts.debug import DebugFileFacts, DebugSymlink
from unwind_audit.rules.facts.package import (
    LANGUAGE_KINDS,
    BinaryFacts,
    BinaryKind,
    KernelFacts,
    PackageFacts,
    PackageKind,
    SkippedFile,
    outermost,
)
from unwind_audit.text import decode_name
from unwind_audit.unwind import architecture
from unwind_audit.unwind.architecture import machine_name
from unwind_audit.unwind.elf.blob import Blob
from unwind_audit.unwind.elf.file import ET_REL, PT_DYNAMIC, PT_INTERP, SHF_EXECINSTR, Elf
from unwind_audit.unwind.verdicts.chain import VerdictCounts

MAX_KERNEL_CONFIG = 4 << 20

_WITHOUT_ARCH = (PackageKind.JAR, PackageKind.TAR, PackageKind.FILE)
_PT_GNU_STACK = 0x6474E551
_START_UP_SECTIONS = (".init", ".fini", ".init_array", ".fini_array")


class Contents:
    def __init__(self, package: PackageFacts, verify_cfi: bool = False, judge: bool = True) -> None:
        """Starts with no files. Without `judge` they are only identified, and no code or DWARF is read."""
        self._package = package
        self._judge = judge
        self._verify_cfi = verify_cfi
        # By path: in a tar archive, a later member replaces an earlier one of the same name.
        self._files: dict[str, BinaryFacts | DebugFileFacts | KernelFacts | SkippedFile] = {}
        self._links: list[DebugSymlink] = []
        self._problems: dict[str, str] = {}

    def add_file(
        self, kind: Kind, blob: Blob, path: str, installed: str, mode: int, nested_in: str = ""
    ) -> None:
        """Raises `MalformedInput`, which does not name the file."""
        found: BinaryFacts | DebugFileFacts | KernelFacts | SkippedFile | None
        if kind is Kind.KERNEL_CONFIG:
            text = decode_name(blob.read(0, min(blob.size, MAX_KERNEL_CONFIG)))
            found = kernel_facts(path, text, self._package.arch)
        elif triage.is_bare_metal_place(installed):
            found = SkippedFile(path, "firmware or boot code")
        elif kind is Kind.STATIC_ARCHIVE:
            found = self._static_archive(blob, path, installed) if self._judge else None
        else:
            found = self._elf(Elf(blob), path, installed, mode)
        if nested_in and isinstance(found, BinaryFacts):
            found = replace(found, nested_in=nested_in)
        if found:
            self._files[path] = found

    def installed(self, member: str) -> str:
        """Returns where a member is installed, if known. A tar archive may hold its root in a folder."""
        if self._package.kind in LANGUAGE_KINDS or outermost(member) != member:
            return ""
        return below_root(member) if self._package.kind is PackageKind.TAR else member

    def add_hard_link(self, path: str, same_as: str) -> None:
        if isinstance(found := self._files.get(same_as), BinaryFacts | DebugFileFacts):
            self._files[path] = replace(found, path=path, installed=self.installed(path))

    def add_symbolic_link(self, installed: str, target: str) -> None:
        if triage.is_debug_link(installed):
            target = posixpath.normpath(posixpath.join(posixpath.dirname(installed), target))
            self._links.append(DebugSymlink(installed, target))

    def skip(self, path: str, reason: str) -> None:
        self._files[path] = SkippedFile(path, reason)

    def add_problem(self, path: str, error: MalformedInput) -> None:
        self._problems.setdefault(path, f"{path}: {error}")

    def facts(self, header: PackageFacts | None = None) -> PackageFacts:
        """Returns the package with its files. `header` is for one that named itself only among them."""
        header = header or self._package
        files = [self._files[path] for path in sorted(self._files)]
        known = [f for f in files if not isinstance(f, SkippedFile) and f.arch]
        arches = Counter(f.arch for f in known if outermost(f.path) == f.path) or Counter(
            f.arch for f in known
        )
        return replace(
            header,
            arch=header.arch or max(arches, key=arches.__getitem__, default="noarch"),
            binaries=tuple(f for f in files if isinstance(f, BinaryFacts)),
            debug_files=tuple(f for f in files if isinstance(f, DebugFileFacts)),
            kernels=tuple(f for f in files if isinstance(f, KernelFacts)),
            skipped=tuple(f for f in files if isinstance(f, SkippedFile)),
            links=tuple(self._links),
            problems=tuple(self._problems.values()),
        )

    def _static_archive(self, blob: Blob, path: str, installed: str) -> BinaryFacts | SkippedFile:
        found = static_facts(blob, verify_cfi=self._verify_cfi)
        if found is None:
            return SkippedFile(path, "an archive without code for Linux")
        arch = found[0] or self._package.arch or "unknown"
        return BinaryFacts(path, BinaryKind.STATIC_ARCHIVE, arch, None, found[1], installed=installed)

    def _elf(
        self, elf: Elf, path: str, installed: str, mode: int
    ) -> BinaryFacts | DebugFileFacts | SkippedFile:
        if reason := triage.why_foreign(elf):
            return SkippedFile(path, reason)
        if elf.type == ET_REL:
            return (
                self._debug_file(elf, path, installed)
                if triage.is_dwz_file(elf)
                else SkippedFile(path, "an object")
            )
        if triage.is_debug_file(elf, installed or path):
            return self._debug_file(elf, path, installed)
        # In a wheel or a jar, code for another machine is no sign of firmware.
        is_carried = self._package.kind in LANGUAGE_KINDS or outermost(path) != path
        if is_firmware(elf, installed, "" if is_carried else self._package.arch, bool(mode & 0o111)):
            return SkippedFile(path, "firmware")
        if not self._judge:
            code = CodeFacts(VerdictCounts())
            return BinaryFacts(
                path, BinaryKind.LIBRARY, machine_name(elf), elf.build_id(), code, installed=installed
            )
        return _binary(elf, path, installed, mode, self._verify_cfi)

    def _debug_file(self, elf: Elf, path: str, installed: str) -> DebugFileFacts:
        try:
            units = unit_facts(elf) if self._judge else None
        except MalformedInput as error:  # It still pairs with its binary, or that would seem to have none.
            self.add_problem(path, error)
            units = None
        is_dwz = elf.type == ET_REL
        return DebugFileFacts(
            path,
            debug.dwz_id(elf) if is_dwz else elf.build_id(),
            units,
            has_dwarf=elf.section(".debug_info") is not None,
            arch=machine_name(elf),
            installed=installed,
            crc=0 if is_dwz else debug.crc(elf.blob),
            dwz=debug.dwz_link(elf),
            is_dwz=is_dwz,
            has_code=any(each.flags & SHF_EXECINSTR and each.has_contents for each in elf.sections),
        )


def without_other_arches(facts: PackageFacts, wanted: Sequence[str] = ()) -> PackageFacts:
    """Lists as skipped the code for other architectures that wheels, jars and conda packages carry along.

    An input without an architecture of its own, such as a jar, keeps those that are `wanted`, or else all.
    """
    kept, skipped = [], list(facts.skipped)
    # A tar archive has an architecture only as a root file system, and then it is that of its own programs.
    has_arch = facts.kind not in _WITHOUT_ARCH or any(each.installed or each.owner for each in facts.binaries)
    for binary in facts.binaries:
        owner = binary.owner or facts
        names = [owner.arch, facts.arch] if has_arch else wanted
        arches = [canonical_arch(name) for name in names if is_arch(name) and canonical_arch(name) != NO_ARCH]
        is_carried = binary.nested_in or owner.kind in LANGUAGE_KINDS
        if is_carried and arches and canonical_arch(binary.arch) not in arches:
            skipped.append(SkippedFile(binary.path, f"code for {binary.arch}, in a package for {arches[0]}"))
        else:
            kept.append(binary)
    return replace(facts, binaries=tuple(kept), skipped=tuple(sorted(skipped, key=lambda file: file.path)))


def _binary(elf: Elf, path: str, installed: str, mode: int, verify_cfi: bool) -> BinaryFacts:
    dynamic = read_dynamic(elf)
    sections = debug.debug_sections(elf)
    return BinaryFacts(
        path,
        BinaryKind.PROGRAM if dynamic.is_program else BinaryKind.LIBRARY,
        machine_name(elf),
        elf.build_id(),
        code_facts(elf, by_name=is_on_call_paths(path, dynamic.soname), verify_cfi=verify_cfi),
        units=unit_facts(elf) if sections.has_dwarf else None,
        soname=dynamic.soname,
        needed=tuple(map(sys.intern, dynamic.needed)),
        installed=installed,
        interpreter=dynamic.interpreter,
        executable=bool(mode & 0o111),
        debug=sections,
        run_path=dynamic.runpath or dynamic.rpath,
    )


def is_firmware(elf: Elf, installed: str, package_arch: str, executable: bool) -> bool:
    """Tells firmware from a static program.

    Firmware has nothing of a C library for Linux, and is for another machine or is installed as data.
    """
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
