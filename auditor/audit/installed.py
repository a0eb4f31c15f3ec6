"""Brings what a system knows of its installed files into an audit: their packages, and their debug files."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from unwind_audit.auditor.audit.built_with import combined
from unwind_audit.auditor.inputs.paths import real_path, root_of
from unwind_audit.auditor.inputs.refs import Kind, Problems, Ref, Selection
from unwind_audit.auditor.inputs.root_directory import RootDirectory
from unwind_audit.auditor.scan.contents import without_other_arches
from unwind_audit.auditor.store.disk_table import DiskTable
from unwind_audit.reports.model.result import Package
from unwind_audit.rules.facts.package import BinaryFacts, PackageFacts, PackageKind

if TYPE_CHECKING:
    from unwind_audit.auditor.inputs.owners import Owners  # A tree of packages does without it.


class InstalledFiles:
    """Looks around the loose files of one run. Its answers are not cached, since an install changes them."""

    def __init__(self) -> None:
        self._owners: Owners | None = None

    @property
    def problems(self) -> Problems:
        problems = Problems()
        for path, error in self._owners.problems.items() if self._owners else ():
            problems.complain(path, error.message, error.hint)
        return problems

    def with_owner(self, facts: PackageFacts, ref: Ref) -> PackageFacts:
        if facts.kind is not PackageKind.FILE or ref.remote or ref.label or not facts.binaries:
            return facts
        from unwind_audit.auditor.inputs.owners import Owners

        self._owners = self._owners or Owners()
        owner = self._owners.of(real_path(ref.location))
        if owner is None:
            return facts
        owned = tuple(replace(binary, owner=owner) for binary in facts.binaries)
        return without_other_arches(replace(facts, arch=owner.arch, binaries=owned))

    def debug_file(self, ref: Ref, build_id: str, path: str = "") -> Ref | None:
        """Returns the debug file with this build-id in the root file system that holds the loose file `ref`.

        `path` is where a dwz file says that it is, since Debian has no build-id link to those.
        """
        if ref.kind is not Kind.ELF or ref.remote:
            return None
        root = RootDirectory(root_of(ref.label or real_path(ref.location)))
        file = root.open(f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug") or root.open(path)
        return Ref(file.path, Kind.ELF, size=file.size) if file and os.access(file.path, os.R_OK) else None


def selected(facts: PackageFacts, ref: Ref, selection: Selection) -> PackageFacts:
    """Drops the installed files whose packages `--package` does not name, unless the user named the file."""
    if not selection.packages or (facts.kind is PackageKind.FILE and not ref.root):
        return facts

    def is_wanted(binary: BinaryFacts) -> bool:
        if binary.owner is None:
            return facts.kind is not PackageKind.IMAGE or selection.wants_name(facts.name)
        return selection.wants_name(binary.owner.name, binary.owner.source, facts.name)

    return replace(facts, binaries=tuple(filter(is_wanted, facts.binaries)))


class PackageList:
    """Gathers the packages of a result. The loose files of one installed package come one at a time."""

    def __init__(self) -> None:
        self._table = DiskTable[Package]()
        self._installed: dict[Package, list[Package]] = {}  # The parts of each, by what they have in common.

    def add(self, package: Package) -> None:
        if package.installed_in == "directory":
            common = replace(package, binaries=(), skipped=(), built_with=None)
            self._installed.setdefault(common, []).append(package)
        else:
            self._table.add(package, package.name, package.arch, package.version)

    def in_order(self) -> Sequence[Package]:
        for package, parts in self._installed.items():
            binaries = tuple(binary for part in parts for binary in part.binaries)
            skipped = tuple(file for part in parts for file in part.skipped)
            built_with = combined(part.built_with for part in parts)
            whole = replace(package, binaries=binaries, skipped=skipped, built_with=built_with)
            self._table.add(whole, package.name, package.arch, package.version)
        self._installed.clear()
        return self._table.in_order()
