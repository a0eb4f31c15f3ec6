"""Why a binary has no debug file: none were given, it is missing, or it is from another build."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from unwind_audit.auditor.audit.join.build_ids import DEBUG_PACKAGE, Held, build_of
from unwind_audit.auditor.audit.join.pairing import DebugIndex
from unwind_audit.auditor.store.shelf import Shelf
from unwind_audit.rules.facts.debug import DebugFileFacts
from unwind_audit.rules.facts.joined import DebugMatch
from unwind_audit.rules.facts.package import BinaryFacts, BinaryKind, PackageFacts, PackageKind

_UNIQUE_SUFFIX = re.compile(r"-[^-]+-[^-]+\.debug$")  # rpm's -VERSION-RELEASE.ARCH.debug


class Unmatched:
    def __init__(self, packages: Iterable[PackageFacts], index: DebugIndex) -> None:
        """Goes through `packages` twice."""
        self._index = index
        self._given: set[tuple[str, ...]] = set()
        self._strays = Shelf[Held]()  # By source package, architecture and name.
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
        # A system may have the debug files of a few libraries. A tree that was split has most of them.
        margin: Counter[tuple[str, ...]] = Counter()
        for package in packages:
            for binary in package.binaries:
                match = self._index.match(binary, package)
                if match.file and match.package and not match.file.build_id:
                    self._claimed.add((match.package.input, match.file.path))
                if not package.is_packaged and _is_split(binary):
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
        if stale := self._stale(facts, package):
            return replace(match, searched=True, stale=stale.file, stale_package=stale.package)
        scopes = ((package.kind, package.arch), (package.kind, package.arch, package.source))
        searched = not self._given.isdisjoint(scopes if package.is_packaged else [_tree(facts, package)])
        return replace(match, searched=True) if searched else match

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
