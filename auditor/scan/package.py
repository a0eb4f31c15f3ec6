"""The first pass: one input in, its facts out."""

import os
from dataclasses import dataclass, replace

from unwind_audit.auditor.inputs import stowaways, triage
from unwind_audit.auditor.inputs.archives.formats import ARCHIVE_KINDS
from unwind_audit.auditor.inputs.archives.member import File, HardLink, SymbolicLink
from unwind_audit.auditor.inputs.paths import installed_at
from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.auditor.scan.contents import Contents
from unwind_audit.auditor.scan.reading import Digest, archive_of, blob_of, file_name
from unwind_audit.errors import MalformedInput, UnreadableInput
from unwind_audit.rules.facts.package import PackageFacts, PackageKind
from unwind_audit.text import path_name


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
        if in_tar and (error := stowaways.in_member(member, bool(contents.installed(member.path)))):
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
