"""Defines the jobs that turn one input into facts: the full scan, and the inventory that a replay needs."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace

from unwind_audit.auditor.inputs import nested_packages, triage
from unwind_audit.auditor.inputs.archives.formats import ARCHIVE_KINDS
from unwind_audit.auditor.inputs.archives.member import File, HardLink, SymbolicLink
from unwind_audit.auditor.inputs.paths import below_root, installed_at
from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.auditor.scan.contents import Contents
from unwind_audit.auditor.scan.reading import Digest, archive_of, blob_of, elf_members, file_name
from unwind_audit.errors import MalformedInput, UnreadableInput
from unwind_audit.rules.facts.code import CodeFacts
from unwind_audit.rules.facts.package import BinaryFacts, BinaryKind, PackageFacts, PackageKind
from unwind_audit.text import path_name
from unwind_audit.unwind.architecture import machine_name
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.verdicts.chain import VerdictCounts


@dataclass(frozen=True, slots=True)
class ScanJob:
    ref: Ref
    verify_cfi: bool = False
    gives = PackageFacts

    @property
    def refs(self) -> tuple[Ref, ...]:
        return (self.ref,)

    @property
    def purpose(self) -> str:
        place = "" if self.ref.kind in ARCHIVE_KINDS else f"{_mode(self.ref):o} {_installed(self.ref)}"
        return f"scan {self.verify_cfi} {place}"

    def run(self) -> PackageFacts:
        ref = self.ref
        if ref.kind is Kind.LINK:
            return _scan_link(ref)
        digest = Digest(ref)
        scan = _scan_archive if ref.kind in ARCHIVE_KINDS else _scan_file
        return replace(scan(ref, digest, self.verify_cfi), input=ref.shown, digest=str(digest))


def _scan_archive(ref: Ref, digest: Digest, verify_cfi: bool) -> PackageFacts:
    with archive_of(ref, digest, code_only=True) as archive:
        contents = Contents(archive.facts, verify_cfi)
        for member in archive.members:
            if isinstance(member, File):
                _scan_member(member, contents, in_tar=ref.kind is Kind.TAR)
            elif isinstance(member, HardLink):
                contents.add_hard_link(member.path, member.same_as)
            elif isinstance(member, SymbolicLink):
                contents.add_symbolic_link(contents.installed(member.path) or member.path, member.target)
    return contents.facts()


def _scan_member(member: File, contents: Contents, in_tar: bool) -> None:
    kind = triage.kind_of(member.path, member.head(triage.HEAD_SIZE))
    if kind is None:
        if in_tar and (error := nested_packages.in_member(member, bool(contents.installed(member.path)))):
            contents.add_problem(member.path, error)
        return
    with member.held() as blob:  # An error here is the archive's, and ends the scan.
        try:
            contents.add_file(kind, blob, member.path, contents.installed(member.path), member.mode)
        except MalformedInput as error:
            contents.add_problem(member.path, error)


def _scan_file(ref: Ref, digest: Digest, verify_cfi: bool) -> PackageFacts:
    contents = Contents(_loose(ref), verify_cfi)
    contents.add_file(ref.kind, blob_of(ref, digest), ref.shown, _installed(ref), _mode(ref))
    return contents.facts()


def _scan_link(ref: Ref) -> PackageFacts:
    try:
        target = os.readlink(ref.location)
    except OSError as error:
        raise UnreadableInput(error.strerror or str(error)) from error
    contents = Contents(_loose(ref))
    contents.add_symbolic_link(_installed(ref) or path_name(os.path.abspath(ref.location)), path_name(target))
    return contents.facts()


def _loose(ref: Ref) -> PackageFacts:
    name = file_name(ref)
    return PackageFacts(PackageKind.FILE, name, "", source=name, input=ref.shown, root=path_name(ref.root))


def _installed(ref: Ref) -> str:
    return "" if ref.remote else installed_at(ref.location, ref.root)


def _mode(ref: Ref) -> int:
    try:
        return 0o111 if ref.remote else os.stat(ref.location).st_mode & 0o111
    except OSError:  # Opening it will say why.
        return 0


_UNJUDGED = CodeFacts(VerdictCounts())


@dataclass(frozen=True, slots=True)
class InventoryJob:
    ref: Ref
    gives = PackageFacts

    @property
    def refs(self) -> tuple[Ref, ...]:
        return (self.ref,)

    @property
    def purpose(self) -> str:
        return "inventory"

    def run(self) -> PackageFacts:
        binaries = []
        for path, blob in elf_members(self.ref):
            with suppress(MalformedInput):  # A replay that needs it will say that it is missing.
                elf = Elf(blob)
                facts = BinaryFacts(path, BinaryKind.LIBRARY, machine_name(elf), elf.build_id(), _UNJUDGED)
                binaries.append(replace(facts, installed=self._installed(path)))
        return replace(self._header(), binaries=tuple(binaries))

    def _header(self) -> PackageFacts:
        if self.ref.kind not in ARCHIVE_KINDS:
            return PackageFacts(PackageKind.FILE, file_name(self.ref), "")
        with archive_of(self.ref) as archive:
            return archive.facts

    def _installed(self, path: str) -> str:
        if self.ref.kind not in ARCHIVE_KINDS:
            return installed_at(self.ref.location, self.ref.root)
        return below_root(path) if self.ref.kind is Kind.TAR else path
