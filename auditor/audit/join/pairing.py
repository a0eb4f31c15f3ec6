"""Pairs each binary with its debug file: by build-id, or without one by the CRC in its debuglink."""

import posixpath
from collections.abc import Iterable
from dataclasses import replace

from unwind_audit.auditor.audit.join.build_ids import (
    DEBUG_PACKAGE,
    BuildIdGroup,
    Held,
    Member,
    build_of,
    id_in,
    where,
)
from unwind_audit.auditor.inputs.paths import merged
from unwind_audit.auditor.store.shelf import Shelf
from unwind_audit.rules.facts.debug import DwzLink
from unwind_audit.rules.facts.joined import DebugMatch
from unwind_audit.rules.facts.package import BinaryFacts, PackageFacts, PackageKind

_NO_MATCH = DebugMatch()
_CROWD = 16  # A group with more members stays in memory. Any other is read again for each of them.


class DebugIndex:
    def __init__(self, packages: Iterable[PackageFacts]) -> None:
        self._by_id = Shelf[Member]()
        self._by_crc = Shelf[Held]()
        self._aliases = Shelf[str]()
        self._crowds: dict[str, BuildIdGroup] = {}
        self._debug_packages: set[tuple[str, ...]] = set()
        self.is_empty = True  # Of debug files and packages.
        for package in packages:
            self._add(package)

    def _add(self, package: PackageFacts) -> None:
        if DEBUG_PACKAGE.search(package.name):
            self._debug_packages.add((package.name, *build_of(package)))
        self.is_empty &= not (self._debug_packages or package.debug_files)
        for binary in package.binaries:
            if binary.build_id:
                self._by_id.add(where(binary), binary.build_id)
        header = package.header
        for file in package.debug_files:
            if file.build_id:
                self._by_id.add(Held(file, header), file.build_id)
            elif not file.is_dwz:
                self._by_crc.add(Held(file, header), str(file.crc))
        for link in package.links:
            if build_id := id_in(link):
                self._by_id.add(link, build_id)
            else:
                self._aliases.add(merged(link.path), merged(link.target))

    def _groups(self, build_id: str) -> BuildIdGroup:
        if build_id in self._crowds:
            return self._crowds[build_id]
        members = self._by_id.under(build_id)
        found = BuildIdGroup(members, self._aliases.under)
        if len(members) > _CROWD:
            self._crowds[build_id] = found
        return found

    def has_binary(self, build_id: str) -> bool:
        return self._groups(build_id).has_binary

    def match(self, facts: BinaryFacts, package: PackageFacts) -> DebugMatch:
        link = facts.debug.link
        same = self._groups(facts.build_id) if facts.build_id else None
        held = same.best(package, link.crc if link else None) if same else None
        if held is None and link and (held := self._by_crc.first(str(link.crc))):
            same = BuildIdGroup([where(facts), held], self._aliases.under)
        if same is None:
            match = _NO_MATCH
        elif held is None:
            match = DebugMatch(links=same.links)
        else:
            named = link is not None and link.name in same.names
            match = DebugMatch(True, held.file, held.package, same.places, named, same.links)
        dwz = held.file.dwz if held else facts.debug.dwz
        return self._with_dwz(match, dwz, held.package if held else package) if dwz else match

    def _with_dwz(self, match: DebugMatch, link: DwzLink, holder: PackageFacts) -> DebugMatch:
        same = self._groups(link.build_id)
        held = same.best(holder, None)
        if held is None:
            return replace(match, dwz_searched=self._would_hold_dwz(holder, split=match.file is not None))
        tail = "/" + posixpath.normpath(link.path).removeprefix("/").rpartition("../")[2]
        reachable = not held.file.installed or held.file.installed.endswith(tail) or same.links.to_debug_file
        return replace(
            match, dwz=held.file, dwz_package=held.package, dwz_searched=True, dwz_reachable=reachable
        )

    def _would_hold_dwz(self, holder: PackageFacts, split: bool) -> bool:
        """rpm puts the dwz file of all subpackages into SOURCE-debuginfo, or one that the others require."""
        if holder.kind is PackageKind.FILE:
            return split and bool(holder.root)
        if holder.kind is not PackageKind.RPM:
            return split
        required = (name.partition("(")[0] for name in holder.requires)
        names = (f"{holder.source}-debuginfo", *filter(DEBUG_PACKAGE.search, required))
        return all((name, *build_of(holder)) in self._debug_packages for name in names)
