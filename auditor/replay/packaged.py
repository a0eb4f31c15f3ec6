"""The audited packages, as a source of modules and of the names to blame."""

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from unwind_audit.auditor.inputs.paths import merged
from unwind_audit.auditor.inputs.refs import Ref
from unwind_audit.errors import UnreadableInput
from unwind_audit.reports.model.result import Problem
from unwind_audit.rules.facts.package import BinaryKind, PackageFacts, PackageKind
from unwind_audit.unwind.elf.blob import Blob, BytesBlob
from unwind_audit.unwind.elf.spill import spilled
from unwind_audit.unwind.walks.module import ModuleIdentity

MAX_HELD_BYTES = 96 << 20  # Then large files wait on disk.
_SMALL = 1 << 20
_NOT_PACKAGES = (PackageKind.FILE, PackageKind.TAR)  # Their files are blamed by name.


@dataclass(frozen=True, slots=True, eq=False)
class Member:
    package: PackageFacts
    path: str
    build_id: str | None
    arch: str = ""
    crc: int = 0  # Of a debug file.


class Packaged:
    def __init__(self, packages: Iterable[PackageFacts], refs: Mapping[str, Ref]) -> None:
        self.problems: list[Problem] = []
        self.binaries: dict[str | None, list[Member]] = {}  # By build-id, as are the debug files.
        self.debug_files: dict[str | None, list[Member]] = {}
        self._installed: dict[str, list[Member]] = {}
        self._loose: dict[str, list[Member]] = {}  # By base name: they have left their installed paths.
        self._refs = refs
        self._extracted: dict[tuple[str, str], Blob] = {}
        self._held = 0
        self._failed: set[str] = set()
        for package in packages:
            for binary in package.binaries:
                if binary.kind is not BinaryKind.STATIC_ARCHIVE:
                    member = Member(package, binary.path, binary.build_id, binary.arch)
                    self.binaries.setdefault(binary.build_id, []).append(member)
                    self._installed.setdefault(merged(binary.installed or binary.path), []).append(member)
                    if package.kind is PackageKind.FILE:
                        self._loose.setdefault(posixpath.basename(binary.path), []).append(member)
            for file in package.debug_files:
                member = Member(package, file.path, file.build_id, crc=file.crc)
                self.debug_files.setdefault(file.build_id, []).append(member)

    def at(self, path: str) -> list[Member]:
        return self._installed.get(merged(path), [])

    def credited(self, identity: ModuleIdentity, blob: Blob | None = None) -> ModuleIdentity:
        """With the names of the package that ships this build, or that `blob` came from, if there is one."""
        if identity.build_id:
            members = self.binaries.get(identity.build_id, [])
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
            agree |= {_build(member) for member in self.binaries.get(build_id, [])}
            differ |= {_build(member) for member in self.at(listed_path) if member.build_id != build_id}
        members = self.at(path) or self._loose.get(posixpath.basename(path), [])
        members = [member for member in members if _build(member) not in differ - agree]
        return [member for member in members if _build(member) in agree] or members

    def blob(self, member: Member, listed: Mapping[str, str]) -> Blob | None:
        """Reading a package costs the same for one file as for all that the recording lists."""
        from unwind_audit.auditor.scan.members import extract

        package, source = member.package, member.package.input
        if _key(member) not in self._extracted and source in self._refs and source not in self._failed:
            ids = set(listed.values())
            paths = {binary.path for binary in package.binaries if binary.build_id in ids}
            paths |= {file.path for file in package.debug_files if file.build_id in ids}
            wanted = [path for path in paths | {member.path} if (source, path) not in self._extracted]
            try:
                for path, blob in extract(self._refs[source], wanted).items():
                    self._extracted[source, path] = self._stored(blob, path)
            except UnreadableInput as error:
                self._failed.add(source)
                self.problems.append(Problem(input=source, message=error.message, hint=error.hint))
        return self._extracted.get(_key(member))

    def _stored(self, blob: Blob, path: str) -> Blob:
        if not isinstance(blob, BytesBlob):
            return blob
        if blob.size > _SMALL and self._held + blob.size > MAX_HELD_BYTES:
            return spilled(iter([blob.data]), path)
        self._held += blob.size
        return blob


def _key(member: Member) -> tuple[str, str]:
    return member.package.input, member.path


def _build(member: Member) -> tuple[str, str, str, str]:
    """What the binaries of one build have in common."""
    package = member.package
    return package.source or package.name, package.version, member.arch, package.root
