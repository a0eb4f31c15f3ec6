"""The audited packages, as a source of modules and of the names to blame."""

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from unwind_audit.auditor.inputs.paths import merged
from unwind_audit.auditor.inputs.refs import Ref
from unwind_audit.auditor.store.shelf import Shelf
from unwind_audit.errors import UnreadableInput
from unwind_audit.reports.model.result import Problem
from unwind_audit.rules.facts.package import BinaryKind, PackageFacts, PackageKind
from unwind_audit.unwind.elf.blob import Blob, BytesBlob
from unwind_audit.unwind.elf.spill import Spool
from unwind_audit.unwind.walks.module import ModuleIdentity

MAX_HELD_BYTES = 96 << 20  # Then files wait on disk.
_NOT_PACKAGES = (PackageKind.FILE, PackageKind.TAR)  # Their files are blamed by name.


@dataclass(frozen=True, slots=True)
class Member:
    package: PackageFacts  # Its header alone.
    path: str
    build_id: str | None
    arch: str = ""
    crc: int = 0  # Of a debug file.


class Packaged:
    def __init__(self, packages: Iterable[PackageFacts], refs: Mapping[str, Ref]) -> None:
        self.problems: list[Problem] = []
        self._members = Shelf[Member]()
        self._under = lru_cache(maxsize=1 << 12)(self._members.under)
        self._refs = refs
        self._extracted: dict[tuple[str, str], Blob] = {}
        self._spool = Spool(MAX_HELD_BYTES)
        self._failed: set[str] = set()
        for package in packages:
            self._add(package)

    def _add(self, package: PackageFacts) -> None:
        header = replace(package.header, requires=())
        for binary in package.binaries:
            if binary.kind is not BinaryKind.STATIC_ARCHIVE:
                member = Member(header, binary.path, binary.build_id, binary.arch)
                self._members.add(member, "binary", binary.build_id or "")
                self._members.add(member, "installed", merged(binary.installed or binary.path))
                if package.kind is PackageKind.FILE:  # It has left its installed path.
                    self._members.add(member, "loose", posixpath.basename(binary.path))
        for file in package.debug_files:
            member = Member(header, file.path, file.build_id, crc=file.crc)
            self._members.add(member, "debug", file.build_id or "")

    def binaries(self, build_id: str) -> list[Member]:
        return self._under("binary", build_id)

    def debug_files(self, build_id: str | None) -> list[Member]:
        return self._under("debug", build_id or "")

    def at(self, path: str) -> list[Member]:
        return self._under("installed", merged(path))

    def credited(self, identity: ModuleIdentity, blob: Blob | None = None) -> ModuleIdentity:
        """With the names of the package that ships this build, or that `blob` came from, if there is one."""
        if identity.build_id:
            members = self.binaries(identity.build_id)
        else:
            members = [m for m in self.at(identity.path) if blob and self._extracted.get(_key(m)) is blob]
        members = [member for member in members if member.package.kind not in _NOT_PACKAGES]
        if not members:
            return identity
        package = next((member for member in self.at(identity.path) if member in members), members[0]).package
        return replace(identity, source=package.source or package.name, package=package.name)

    def likeliest_at(self, path: str, listed: Mapping[str, str]) -> list[Member]:
        """For a mapping without a build-id. The ids that the recording does list tell builds apart."""
        agree, differ = set(), set()
        for listed_path, build_id in listed.items():
            agree |= {_build(member) for member in self.binaries(build_id)}
            differ |= {_build(member) for member in self.at(listed_path) if member.build_id != build_id}
        members = self.at(path) or self._under("loose", posixpath.basename(path))
        members = [member for member in members if _build(member) not in differ - agree]
        return [member for member in members if _build(member) in agree] or members

    def blob(self, member: Member, listed: Mapping[str, str]) -> Blob | None:
        """Reading a package costs the same for one file as for all that the recording lists."""
        from unwind_audit.auditor.scan.members import extract

        source = member.package.input
        if _key(member) not in self._extracted and source in self._refs and source not in self._failed:
            others = (each for id in listed.values() for each in self.binaries(id) + self.debug_files(id))
            paths = {each.path for each in others if each.package.input == source}
            wanted = [path for path in paths | {member.path} if (source, path) not in self._extracted]
            try:
                for path, blob in extract(self._refs[source], wanted).items():
                    self._extracted[source, path] = self._stored(blob, path)
            except UnreadableInput as error:
                self._failed.add(source)
                self.problems.append(Problem(input=source, message=error.message, hint=error.hint))
        return self._extracted.get(_key(member))

    def _stored(self, blob: Blob, path: str) -> Blob:
        return (
            self._spool.add([blob.read(0, blob.size)], blob.size, path)
            if isinstance(blob, BytesBlob)
            else blob
        )


def _key(member: Member) -> tuple[str, str]:
    return member.package.input, member.path


def _build(member: Member) -> tuple[str, str, str, str]:
    """What the binaries of one build have in common."""
    package = member.package
    return package.source or package.name, package.version, member.arch, package.root
