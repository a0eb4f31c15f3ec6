"""Pairs each binary with its debug file: by build-id, or without one by the CRC in its debuglink."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from unwind_audit.auditor.audit.join.build_ids import BuildIdGroup, Held, build_of, id_in
from unwind_audit.auditor.inputs.paths import merged
from unwind_audit.rules.facts.debug import DebugSymlink, DwzLink
from unwind_audit.rules.facts.joined import DebugMatch, DebugPlace, JoinedBinary
from unwind_audit.rules.facts.package import BinaryFacts, BinaryKind, PackageFacts, PackageKind

_DEBUG_PACKAGE = re.compile(r"-(debuginfo|dbgsym)(-|$)")
_UNIQUE_SUFFIX = re.compile(r"-[^-]+-[^-]+\.debug$")  # rpm's -VERSION-RELEASE.ARCH.debug
_NO_MATCH = DebugMatch()
_PLACES: dict[frozenset[DebugPlace], frozenset[DebugPlace]] = {}  # Few differ, so all binaries share them.


def join(packages: Iterable[PackageFacts]) -> list[JoinedBinary]:
    """In the order of the packages and of their binaries."""
    packages = list(packages)
    index = _Index(packages)
    binaries = [JoinedBinary(facts, p, index.match(facts, p)) for p in packages for facts in p.binaries]
    unmatched = _Unmatched(packages, binaries)
    return [binary if binary.debug.file else unmatched.explain(binary) for binary in binaries]


class _Index:
    def __init__(self, packages: Sequence[PackageFacts]) -> None:
        self._binaries: dict[str, list[BinaryFacts]] = defaultdict(list)
        self._held: dict[str, list[Held]] = defaultdict(list)
        self._links: dict[str, list[DebugSymlink]] = defaultdict(list)
        self._aliases: dict[str, list[str]] = defaultdict(list)
        self._by_crc: dict[int, Held] = {}
        self._shared: dict[str, BuildIdGroup] = {}
        self._debug_packages = {(p.name, build_of(p)) for p in packages if _DEBUG_PACKAGE.search(p.name)}
        for package in packages:
            self._add(package)

    def _add(self, package: PackageFacts) -> None:
        for binary in package.binaries:
            if binary.build_id:
                self._binaries[binary.build_id].append(binary)
        for file in package.debug_files:
            if file.build_id:
                self._held[file.build_id].append(Held(file, package))
            elif not file.is_dwz:
                self._by_crc.setdefault(file.crc, Held(file, package))
        for link in package.links:
            if build_id := id_in(link):
                self._links[build_id].append(link)
            else:
                self._aliases[merged(link.target)].append(merged(link.path))

    def _groups(self, build_id: str) -> BuildIdGroup:
        if build_id in self._shared:
            return self._shared[build_id]
        binaries = self._binaries.get(build_id, [])
        found = BuildIdGroup(
            binaries, self._held.get(build_id, []), self._links.get(build_id, []), self._aliases
        )
        if len(binaries) != 1:  # Most are asked for once, and keeping them all would double our memory.
            self._shared[build_id] = found
        return found

    def match(self, facts: BinaryFacts, package: PackageFacts) -> DebugMatch:
        link = facts.debug.link
        same = self._groups(facts.build_id) if facts.build_id else None
        held = same.best(package, link.crc if link else None) if same else None
        if held is None and link and (held := self._by_crc.get(link.crc)):
            same = BuildIdGroup([facts], [held], [], self._aliases)
        if same is None:
            match = _NO_MATCH
        elif held is None:
            match = DebugMatch(links=same.links)
        else:
            named = link is not None and link.name in same.names
            places = _PLACES.setdefault(same.places, same.places)
            match = DebugMatch(True, held.file, held.package, places, named, same.links)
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
        names = (f"{holder.source}-debuginfo", *filter(_DEBUG_PACKAGE.search, required))
        return all((name, build_of(holder)) in self._debug_packages for name in names)


class _Unmatched:
    """Why a binary has no debug file: none were given, it is missing, or it is from another build."""

    def __init__(self, packages: Sequence[PackageFacts], binaries: Sequence[JoinedBinary]) -> None:
        self._given: set[tuple[str, ...]] = set()
        self._strays: dict[tuple[str, str, str], Held] = {}
        claimed = {
            binary.debug.file.build_id or id(binary.debug.file) for binary in binaries if binary.debug.file
        }
        for package in packages:
            files = [file for file in package.debug_files if not file.is_dwz]
            strays = [Held(file, package) for file in files if (file.build_id or id(file)) not in claimed]
            self._add_strays(package, strays, all_of_them=len(strays) == len(files))
            # A few -dbg packages sit in Debian's main archive: they say nothing of the others.
            if package.is_packaged and _DEBUG_PACKAGE.search(package.name):
                self._given.add((package.kind, package.arch))
            elif package.is_packaged and package.name.endswith("-dbg") and files:
                self._given.add((package.kind, package.arch, package.source))
        # A system may have the debug files of a few libraries. A tree that was split has most of them.
        margin: Counter[tuple[str, ...]] = Counter()
        for binary in binaries:
            if not binary.package.is_packaged and _is_split(binary):
                margin[_tree(binary)] += 1 if binary.debug.file else -1
        self._given.update(tree for tree, lead in margin.items() if lead >= 0)

    def _add_strays(self, package: PackageFacts, strays: list[Held], all_of_them: bool) -> None:
        source = build_of(package)[0]
        for held in strays:
            name = posixpath.basename(held.file.path)
            self._strays.setdefault((source, held.file.arch, name), held)
            self._strays.setdefault((source, held.file.arch, _UNIQUE_SUFFIX.sub("-*", name)), held)
        if strays and all_of_them and package.is_packaged:
            self._strays.setdefault((source, strays[0].file.arch, f"/{package.name}"), strays[0])

    def explain(self, binary: JoinedBinary) -> JoinedBinary:
        facts, package = binary.facts, binary.package
        scopes = ((package.kind, package.arch), (package.kind, package.arch, package.source))
        searched = not self._given.isdisjoint(scopes if package.is_packaged else [_tree(binary)])
        stale = None
        if link := facts.debug.link:
            # Debian names debug files after build-ids, so only the package's name ties them to another build.
            names = (link.name, _UNIQUE_SUFFIX.sub("-*", link.name), f"/{package.name}-dbgsym")
            keys = ((build_of(package)[0], facts.arch, name) for name in names)
            stale = next((self._strays[key] for key in keys if key in self._strays), None)
        if stale:
            match = replace(binary.debug, searched=True, stale=stale.file, stale_package=stale.package)
            return JoinedBinary(facts, package, match)
        return JoinedBinary(facts, package, replace(binary.debug, searched=True)) if searched else binary


def _tree(binary: JoinedBinary) -> tuple[str, ...]:
    package = binary.package
    return ("tree", package.root if package.kind is PackageKind.FILE else package.input, binary.facts.arch)


def _is_split(binary: JoinedBinary) -> bool:
    facts = binary.facts
    return facts.kind is not BinaryKind.STATIC_ARCHIVE and not facts.debug.has_dwarf
