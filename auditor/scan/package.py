"""Defines the job that turns one input into facts."""

import os
from dataclasses import replace

from unwind_audit.auditor.inputs import nested_packages, triage
from unwind_audit.auditor.inputs.archives.formats import ARCHIVE_KINDS, kind_by_name
from unwind_audit.auditor.inputs.archives.member import Archive, File, HardLink, Member, SymbolicLink
from unwind_audit.auditor.inputs.archives.nesting import DamagedArchive
from unwind_audit.auditor.inputs.paths import installed_at
from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.auditor.scan.contents import Contents, without_other_arches
from unwind_audit.auditor.scan.reading import Digest, all_members, archive_of, blob_of, loose_package
from unwind_audit.errors import MalformedInput, UnreadableInput
from unwind_audit.frozen import frozen
from unwind_audit.rules.facts.package import (
    CONTAINER_KINDS,
    LANGUAGE_KINDS,
    PackageFacts,
    outermost,
)
from unwind_audit.text import path_name


@frozen
class ScanJob:
    ref: Ref
    verify_cfi: bool = False
    judge: bool = True  # False for a package that only supplies files to a replay.
    gives = PackageFacts

    @property
    def refs(self) -> tuple[Ref, ...]:
        return (self.ref,)

    @property
    def purpose(self) -> str:
        ref = self.ref
        place = (
            (ref.image, ref.is_installed, *ref.arches)
            if ref.kind in ARCHIVE_KINDS
            else (_mode(ref), _installed(ref))
        )
        return f"scan {self.verify_cfi} {self.judge} {place}"

    def run(self) -> PackageFacts:
        ref = self.ref
        if ref.kind is Kind.LINK:
            return _scan_link(ref)
        digest = Digest(ref)
        scan = _scan_archive if ref.kind in ARCHIVE_KINDS else _scan_file
        return replace(scan(ref, digest, self.verify_cfi, self.judge), input=ref.shown, digest=str(digest))


def _scan_archive(ref: Ref, digest: Digest, verify_cfi: bool, judge: bool) -> PackageFacts:
    with archive_of(ref, digest, code_only=True) as archive:
        scan = _ArchiveScan(ref.kind, archive, verify_cfi, judge)
        for member in all_members(ref, archive):
            scan.add(member)
    return without_other_arches(scan.facts(), ref.arches)


class _ArchiveScan:
    """Decides what each member of an archive is, and hands it on."""

    def __init__(self, kind: Kind, archive: Archive, verify_cfi: bool, judge: bool) -> None:
        self._kind = kind
        self._archive = archive
        self._contents = Contents(archive.facts, verify_cfi, judge)
        self._databases = None
        if kind in (Kind.TAR, Kind.IMAGE):
            from unwind_audit.auditor.inputs.owners import ArchivedDatabases

            self._databases = ArchivedDatabases()

    def add(self, member: Member | DamagedArchive) -> None:
        contents = self._contents
        if isinstance(member, DamagedArchive):
            self._damaged(member.path, member.error)
        elif isinstance(member, File) and member.nested_in:
            try:
                self._file(member)
            except MalformedInput as error:
                self._damaged(member.nested_in, error)
        elif isinstance(member, File):
            self._file(member)  # An error here is the archive's, and ends the scan.
        elif isinstance(member, HardLink):
            contents.add_hard_link(member.path, member.same_as)
            if self._databases:
                self._databases.add(member)
        elif isinstance(member, SymbolicLink):
            contents.add_symbolic_link(contents.installed(member.path) or member.path, member.target)

    def facts(self) -> PackageFacts:
        facts = self._contents.facts(self._archive.facts)
        owners = self._databases and facts.kind in CONTAINER_KINDS and self._databases.owners()
        if not owners:
            return facts
        binaries = tuple(replace(each, owner=owners.of(outermost(each.path))) for each in facts.binaries)
        problems = (f"{path}: {error}" for path, error in owners.problems.items())
        return replace(facts, binaries=binaries, problems=(*facts.problems, *problems))

    def _file(self, member: File) -> None:
        contents, path, head = self._contents, member.path, member.head(triage.HEAD_SIZE)
        if self._is_for_another_system(member, head):
            contents.skip(path, triage.OTHER_SYSTEM)
        elif kind := triage.kind_of(path, head):
            with member.held() as blob:
                try:
                    contents.add_file(
                        kind, blob, path, contents.installed(path), member.mode, member.nested_in
                    )
                except MalformedInput as error:
                    contents.add_problem(path, error)
        elif self._kind in (Kind.RPM, Kind.DEB):
            return  # Any other archive that a package ships is its data.
        elif member.nested_in or not (self._databases and self._databases.add(member)):
            self._look_into(member)

    def _is_for_another_system(self, member: File, head: bytes) -> bool:
        if not member.nested_in and self._archive.facts.kind not in LANGUAGE_KINDS:
            return False
        in_jar = (kind_by_name(member.nested_in) if member.nested_in else self._kind) is Kind.JAR
        inner = member.path.removeprefix(member.nested_in)
        return triage.is_for_another_system(inner, head, in_jar=in_jar)

    def _look_into(self, member: File) -> None:
        """Makes it a problem if the member wraps what should have been audited."""
        kind = self._archive.facts.kind
        is_in_a_package = bool(member.nested_in) or kind not in CONTAINER_KINDS
        if is_in_a_package and triage.is_test_data(member.path.removeprefix(member.nested_in)):
            return
        is_installed = is_in_a_package or bool(self._contents.installed(member.path))
        if error := nested_packages.in_member(member, is_installed):
            self._contents.add_problem(member.path, error)

    def _damaged(self, path: str, error: MalformedInput) -> None:
        if triage.is_test_data(path):
            self._contents.skip(path, f"test data that cannot be read: {error}")
        else:
            self._contents.add_problem(path, error)


def _scan_file(ref: Ref, digest: Digest, verify_cfi: bool, judge: bool) -> PackageFacts:
    contents = Contents(loose_package(ref), verify_cfi, judge)
    contents.add_file(ref.kind, blob_of(ref, digest), ref.shown, _installed(ref), _mode(ref))
    return contents.facts()


def _scan_link(ref: Ref) -> PackageFacts:
    try:
        target = os.readlink(ref.location)
    except OSError as error:
        raise UnreadableInput(error.strerror or str(error)) from error
    contents = Contents(loose_package(ref))
    contents.add_symbolic_link(_installed(ref) or path_name(os.path.abspath(ref.location)), path_name(target))
    return contents.facts()


def _installed(ref: Ref) -> str:
    return "" if ref.remote else installed_at(ref.location, ref.root)


def _mode(ref: Ref) -> int:
    try:
        return 0o111 if ref.remote else os.stat(ref.location).st_mode & 0o111
    except OSError:  # Opening it will say why.
        return 0
