"""Pairs each binary with its debug file, by build-id or by its debuglink's CRC, or says why it has none."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from unwind_audit.auditor.audit.join.build_ids import (
    DEBUG_PACKAGE,
    BuildIdGroup,
    Held,
    Installed,
    Member,
    build_of,
    id_in,
    where,
)
from unwind_audit.auditor.inputs.paths import merged
from unwind_audit.auditor.store.disk_table import DiskTable
from unwind_audit.reports.model.result import Problem
from unwind_audit.rules.config.arches import canonical_arch
from unwind_audit.rules.facts.debug import DebugFileFacts, DwzLink
from unwind_audit.rules.facts.joined import DebugMatch, JoinedBinary
from unwind_audit.rules.facts.package import BinaryFacts, BinaryKind, PackageFacts, PackageKind

_NO_MATCH = DebugMatch()
_CROWD = 16  # A group with more members stays in memory. Any other is read again for each of them.


class DebugIndex:
    def __init__(self, packages: Iterable[PackageFacts]) -> None:
        self._by_id = DiskTable[Member]()
        self._by_crc = DiskTable[Held]()
        self._aliases = DiskTable[str]()
        self._split_dwarf = DiskTable[str]()  # By source package and file name.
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
                self._by_id.add(Installed(where(binary), binary.debug.code_crc), binary.build_id)
        header = package.header
        for file in package.debug_files:
            if file.build_id:
                self._by_id.add(Held(file, header), file.build_id)
            elif not file.is_dwz:
                self._by_crc.add(Held(file, header), str(file.crc))
            elif file.path.endswith((".dwo", ".dwp")):
                self._split_dwarf.add(file.path, build_of(package)[0], posixpath.basename(file.path))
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
            same = BuildIdGroup([Installed(where(facts), None), held], self._aliases.under)
        if same is None:
            match = _NO_MATCH
        elif held is None:
            match = DebugMatch(links=same.links)
        else:
            named = link is not None and link.name in same.names
            match = DebugMatch(True, held.file, held.package, same.places, named, same.links)
        if same and (other := same.with_other_code(facts.debug.code_crc)):
            match = replace(match, same_id=other)
        if lost := self._lost_dwo(JoinedBinary(facts, package, match)):
            match = replace(match, lost_dwo=lost)
        dwz = held.file.dwz if held else facts.debug.dwz
        return self._with_dwz(match, dwz, held.package if held else package) if dwz else match

    def _lost_dwo(self, binary: JoinedBinary) -> str:
        """Returns a .dwo file that the binary's DWARF names and the inputs do not have, if there is one."""
        if not (units := binary.units) or not units.dwo_names:
            return ""

        def is_given(path: str) -> bool:
            return self._split_dwarf.holds(build_of(binary.package)[0], posixpath.basename(path))

        # A debugger looks for a .dwp by the name of the binary or of its debug file.
        paths = (binary.facts.path, binary.debug.file.path if binary.debug.file else binary.facts.path)
        if any(is_given(f"{stem}.dwp") for path in paths for stem in (path, path.removesuffix(".debug"))):
            return ""
        return next((name for name in units.dwo_names if not is_given(name)), "")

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
        """Tells whether the inputs have the package for the dwz file: SOURCE-debuginfo, or a required one."""
        if holder.kind is PackageKind.FILE:
            return split and bool(holder.root)
        if holder.kind is not PackageKind.RPM:
            return split
        required = (name.partition("(")[0] for name in holder.requires)
        names = (f"{holder.source}-debuginfo", *filter(DEBUG_PACKAGE.search, required))
        return all((name, *build_of(holder)) in self._debug_packages for name in names)


_UNIQUE_SUFFIX = re.compile(r"-[^-]+-[^-]+\.debug$")  # rpm's -VERSION-RELEASE.ARCH.debug


class Unmatched:
    def __init__(
        self, packages: Iterable[PackageFacts], index: DebugIndex, problems: Iterable[Problem]
    ) -> None:
        """Goes through `packages` twice."""
        self._unread = {
            (name, canonical_arch(problem.arch))
            for problem in problems
            if DEBUG_PACKAGE.search(problem.package)
            for name in (problem.source, DEBUG_PACKAGE.split(problem.package)[0])
        }
        self._index = index
        self._given: set[tuple[str, ...]] = set()
        self._strays = DiskTable[Held]()  # By source package, architecture and name.
        self._claimed: set[tuple[str, str]] = set()  # The debug files without a build-id that have a binary.
        self._survey(packages)
        for package in packages:
            files = [file for file in package.debug_files if not file.is_dwz]
            self._add_strays(package, files)
            # A few -dbg packages sit in Debian's main archive: they say nothing of the others.
            if package.is_packaged and DEBUG_PACKAGE.search(package.name):
                self._given.add((package.kind, package.arch))
            elif package.is_packaged and package.name.endswith("-dbg") and files:
                self._given.add((package.kind, package.arch, package.source))

    def _survey(self, packages: Iterable[PackageFacts]) -> None:
        # A tree that was split has most debug files. An installed package need not have its own there.
        margin: Counter[tuple[str, ...]] = Counter()
        for package in packages:
            for binary in package.binaries:
                match = self._index.match(binary, package)
                if match.file and match.package and not match.file.build_id:
                    self._claimed.add((match.package.input, match.file.path))
                if not package.is_packaged and _is_split(binary) and not (binary.owner or binary.nested_in):
                    margin[_tree(binary, package)] += 1 if match.file else -1
        self._given.update(tree for tree, lead in margin.items() if lead >= 0)

    def _add_strays(self, package: PackageFacts, files: list[DebugFileFacts]) -> None:
        source, header = build_of(package)[0], package.header
        strays = [Held(file, header) for file in files if not self._is_claimed(file, package)]
        for held in strays:
            name = posixpath.basename(held.file.path)
            for spelling in {name, _UNIQUE_SUFFIX.sub("-*", name)}:
                self._strays.add(held, source, held.file.arch, spelling)
        if strays and len(strays) == len(files) and package.is_packaged:
            self._strays.add(strays[0], source, strays[0].file.arch, f"/{package.name}")

    def _is_claimed(self, file: DebugFileFacts, package: PackageFacts) -> bool:
        if file.build_id:
            return self._index.has_binary(file.build_id)
        return (package.input, file.path) in self._claimed

    def explain(self, match: DebugMatch, facts: BinaryFacts, package: PackageFacts) -> DebugMatch:
        if any(
            (name, canonical_arch(package.arch)) in self._unread for name in (package.name, package.source)
        ):
            return match  # Its debug file may be in the package that could not be read.
        if stale := self._stale(facts, package):
            return replace(match, searched=True, stale=stale.file, stale_package=stale.package)
        scopes = ((package.kind, package.arch), (package.kind, package.arch, package.source))
        searched = not self._given.isdisjoint(scopes if package.is_packaged else [_tree(facts, package)])
        return replace(match, searched=True) if searched and not facts.owner else match

    def _stale(self, facts: BinaryFacts, package: PackageFacts) -> Held | None:
        if (link := facts.debug.link) is None:
            return None
        # Debian names debug files after build-ids, so only the package's name ties them to another build.
        names = (link.name, _UNIQUE_SUFFIX.sub("-*", link.name), f"/{package.name}-dbgsym")
        found = (self._strays.first(build_of(package)[0], facts.arch, name) for name in names)
        return next(filter(None, found), None)


def _tree(binary: BinaryFacts, package: PackageFacts) -> tuple[str, ...]:
    return ("tree", package.root if package.kind is PackageKind.FILE else package.input, binary.arch)


def _is_split(binary: BinaryFacts) -> bool:
    return binary.kind is not BinaryKind.STATIC_ARCHIVE and not binary.debug.has_dwarf


class Joiner:
    """Joins binaries with debug files. It reads `packages` repeatedly, so their files must not change."""

    def __init__(self, packages: Iterable[PackageFacts], problems: Iterable[Problem] = ()) -> None:
        self._packages = packages
        self._problems = problems
        self._index = DebugIndex(packages)

    def __iter__(self) -> Iterator[JoinedBinary]:
        """Yields the binaries in the order of their packages."""
        for package in self._packages:
            yield from self.binaries(package)

    def binaries(self, package: PackageFacts) -> Iterator[JoinedBinary]:
        for facts in package.binaries:
            match = self._index.match(facts, package)
            if not match.file and not self._index.is_empty:
                match = self._unmatched.explain(match, facts, package)
            yield JoinedBinary(facts, package.owning(facts), match)

    @cached_property
    def _unmatched(self) -> Unmatched:
        return Unmatched(self._packages, self._index, self._problems)


def join(packages: Iterable[PackageFacts]) -> list[JoinedBinary]:
    """Returns all the joined binaries at once, which suits a few packages."""
    return list(Joiner(list(packages)))
