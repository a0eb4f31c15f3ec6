"""Holds the places that modules come from: packages, sysroots, perf's caches and debuginfod."""

import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from unwind_audit.auditor.inputs.paths import merged
from unwind_audit.auditor.inputs.refs import Ref, shown
from unwind_audit.auditor.inputs.root_directory import RootDirectory
from unwind_audit.auditor.replay.host import Host
from unwind_audit.errors import UnreadableInput
from unwind_audit.frozen import frozen
from unwind_audit.reports.model.result import Problem
from unwind_audit.rules.facts.package import CONTAINER_KINDS, BinaryKind, PackageFacts, PackageKind
from unwind_audit.unwind.elf.blob import Blob, BytesBlob
from unwind_audit.unwind.elf.spill import Spool
from unwind_audit.unwind.walks.module import ModuleIdentity

if TYPE_CHECKING:
    from unwind_audit.auditor.sources.debuginfod import Artifact, Debuginfod
    from unwind_audit.auditor.store.disk_table import DiskTable

MAX_HELD_BYTES = 96 << 20  # Then files wait on disk.


@frozen
class PackagedFile:
    package: PackageFacts  # Its header alone.
    path: str
    build_id: str | None
    arch: str = ""
    crc: int = 0  # Of a debug file.


class Packaged:
    def __init__(self, packages: Iterable[PackageFacts], refs: Mapping[str, Ref]) -> None:
        self.problems: list[Problem] = []
        self._is_empty = True
        self._under = lru_cache(maxsize=1 << 12)(self._look_up)
        self._refs = refs
        self._extracted: dict[tuple[str, str], Blob] = {}
        self._spool = Spool(MAX_HELD_BYTES)
        self._failed: set[str] = set()
        for package in packages:
            self._add(package)

    @cached_property
    def _members(self) -> "DiskTable[PackagedFile]":
        from unwind_audit.auditor.store.disk_table import DiskTable  # Most replays are given no package.

        return DiskTable()

    def _look_up(self, index: str, key: str) -> list[PackagedFile]:
        return [] if self._is_empty else self._members.under(index, key)

    def _add(self, package: PackageFacts) -> None:
        self._is_empty = False
        header = replace(package.header, requires=())
        for binary in package.binaries:
            if binary.kind is not BinaryKind.STATIC_ARCHIVE:
                member = PackagedFile(header.owning(binary), binary.path, binary.build_id, binary.arch)
                self._members.add(member, "binary", binary.build_id or "")
                self._members.add(member, "installed", merged(binary.installed or binary.path))
                if package.kind is PackageKind.FILE:  # It has left its installed path.
                    self._members.add(member, "loose", posixpath.basename(binary.path))
        for file in package.debug_files:
            member = PackagedFile(header, file.path, file.build_id, crc=file.crc)
            self._members.add(member, "debug", file.build_id or "")

    def binaries(self, build_id: str) -> list[PackagedFile]:
        return self._under("binary", build_id)

    def debug_files(self, build_id: str | None) -> list[PackagedFile]:
        return self._under("debug", build_id or "")

    def at(self, path: str) -> list[PackagedFile]:
        return self._under("installed", merged(path))

    def credited(self, identity: ModuleIdentity, blob: Blob | None = None) -> ModuleIdentity:
        """Returns the identity under the package that ships this build, or that `blob` came from, if any."""
        if identity.build_id:
            members = self.binaries(identity.build_id)
        else:
            members = [m for m in self.at(identity.path) if blob and self._extracted.get(_key(m)) is blob]
        members = [member for member in members if member.package.kind not in CONTAINER_KINDS]
        if not members:
            return identity
        package = next((member for member in self.at(identity.path) if member in members), members[0]).package
        return replace(identity, source=package.source or package.name, package=package.name)

    def likeliest_at(self, path: str, listed: Mapping[str, str]) -> list[PackagedFile]:
        """Returns the likeliest files for a mapping without a build-id.

        The ids that the recording does list tell builds apart.
        """
        agree, differ = set(), set()
        for listed_path, build_id in listed.items():
            agree |= {_build(member) for member in self.binaries(build_id)}
            differ |= {_build(member) for member in self.at(listed_path) if member.build_id != build_id}
        members = self.at(path) or self._under("loose", posixpath.basename(path))
        members = [member for member in members if _build(member) not in differ - agree]
        return [member for member in members if _build(member) in agree] or members

    def blob(self, member: PackagedFile, listed: Mapping[str, str]) -> Blob | None:
        """Returns a packaged file. It also extracts the others that the recording lists, at no more cost."""
        from unwind_audit.auditor.scan.reading import extract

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


def _key(member: PackagedFile) -> tuple[str, str]:
    return member.package.input, member.path


def _build(member: PackagedFile) -> tuple[str, str, str, str]:
    """Returns what the binaries of one build have in common."""
    package = member.package
    return package.source or package.name, package.version, member.arch, package.root


MAX_FAILED_DOWNLOADS = 3  # Then the servers are taken to be down.
_ARCHIVE_SUFFIX = ".tar.bz2"  # What `perf archive` adds to the recording's name.


class ModuleSources:
    def __init__(
        self, packaged: Packaged, sysroots: Sequence[str], debuginfod: "Debuginfod | None", host: Host
    ) -> None:
        self.host = host
        self.packaged = packaged
        self.sysroots = {shown(root): RootDirectory(root) for root in sysroots if os.path.isdir(root)}
        self.problems: list[Problem] = []
        self._given_archives = [root for root in sysroots if not os.path.isdir(root)]
        self._archives: dict[str, dict[str, list[Blob]]] = {}
        self._debuginfod = debuginfod
        for path in self._given_archives:  # At once, so that a wrong --sysroot is never passed over.
            self._archive(path)

    def cached(self, build_id: str, recording: str) -> Iterator[Blob | None]:
        """Yields what perf's build-id cache and the archives of it hold: binaries and debug files alike."""
        entry = f"/.build-id/{build_id[:2]}/{build_id[2:]}"
        for tree in (*self.sysroots.values(), *self.host.build_id_caches):  # A sysroot can be a cache.
            yield from (tree.open(entry + name) for name in ("/elf", "/vdso", "/debug", ""))
        beside = recording.rstrip("/") + _ARCHIVE_SUFFIX
        for path in [*self._given_archives, *([beside] if recording and os.path.isfile(beside) else [])]:
            yield from self._archive(path).get(build_id, [])

    def download(self, build_id: str, artifact: "Artifact") -> Blob | None:
        try:
            return self._debuginfod.fetch(build_id, artifact) if self._debuginfod else None
        except UnreadableInput as error:
            self.problems.append(Problem(input="debuginfod", message=error.message, hint=error.hint))
            if sum(problem.input == "debuginfod" for problem in self.problems) >= MAX_FAILED_DOWNLOADS:
                self._debuginfod = None
            return None

    def _archive(self, path: str) -> dict[str, list[Blob]]:
        if path not in self._archives:
            from unwind_audit.auditor.replay.perf_archive import read_perf_archive  # Brings in tarfile.

            self._archives[path] = {}
            try:
                self._archives[path] = read_perf_archive(path)
            except UnreadableInput as error:
                hint = "a sysroot is a directory, or the file that `perf archive` writes"
                self.problems.append(Problem(input=shown(path), message=error.message, hint=hint))
        return self._archives[path]
