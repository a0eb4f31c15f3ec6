"""Finds what on one side stands for what on the other, whatever their versions."""

import posixpath
import sys
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import NamedTuple, TypeVar

from unwind_audit.auditor.audit.gate.baseline import LOOSE_KINDS
from unwind_audit.auditor.inputs.refs import Selection
from unwind_audit.auditor.store.disk_table import DiskTable
from unwind_audit.reports.model.result import Binary, Finding, Package, Result
from unwind_audit.rules.config.arches import canonical_arch
from unwind_audit.versions import unversioned

Item = TypeVar("Item")


def paired(
    old: Iterable[Item], new: Iterable[Item], *keys: Callable[[Item], Hashable]
) -> list[tuple[Item | None, Item | None]]:
    """Pairs items by the first key, what is left by the next, and so on. Equal keys pair in order."""
    pairs: list[tuple[Item | None, Item | None]] = []
    for key in keys:
        waiting: dict[Hashable, list[Item]] = defaultdict(list)
        for item in reversed(list(old)):
            waiting[key(item)].append(item)
        unmatched = []
        for item in new:
            if candidates := waiting.get(key(item)):
                pairs.append((candidates.pop(), item))
            else:
                unmatched.append(item)
        old, new = [item for items in waiting.values() for item in reversed(items)], unmatched
    return [*pairs, *((item, None) for item in old), *((None, item) for item in new)]


@dataclass(slots=True)
class ComparedFile:
    """Holds a binary, or another file that has findings, such as a kernel's configuration."""

    path: str
    place: str  # The path, less the tree that was audited.
    arch: str  # The code's own, under which a result counts its checks.
    binary: Binary | None
    findings: list[Finding] = field(default_factory=list)


@dataclass(slots=True)
class ComparedPackage:
    """Holds all that one side has of one package name and architecture."""

    key: tuple[str, str]
    packages: list[Package] = field(default_factory=list)
    files: list[ComparedFile] = field(default_factory=list)

    @property
    def version(self) -> str:
        return ", ".join(dict.fromkeys(package.version for package in self.packages))


def paired_units(
    old: Result, new: Result, selection: Selection
) -> Iterator[tuple[ComparedPackage | None, ComparedPackage | None]]:
    """Yields each package with its counterpart, unless neither has code."""
    before, after = _Side(old, selection).units, _Side(new, selection).units

    def only_file(unit: _Unit) -> Hashable:
        """Pairs two lone inputs whatever their names, as in `diff old.tar new.tar`."""
        is_alone = len(before) == len(after) == 1 and unit.load().packages[0].kind in LOOSE_KINDS
        return unit.key[1] if is_alone else id(unit)

    def renamed(unit: _Unit) -> Hashable:
        """Pairs packages that are named after their soname, as when libz1 becomes libz2."""
        loaded = unit.load()
        if loaded.packages[0].kind in LOOSE_KINDS or not loaded.files:
            return id(unit)
        return loaded.packages[0].source, unit.key[1], frozenset(unversioned(f.place) for f in loaded.files)

    for pair in paired(before, after, lambda unit: unit.key, renamed, only_file):
        first, second = (unit.load() if unit else None for unit in pair)
        if (first and first.files) or (second and second.files):
            yield first, second


def paired_files(
    old: ComparedPackage, new: ComparedPackage
) -> list[tuple[ComparedFile | None, ComparedFile | None]]:
    def only_file(file: ComparedFile) -> Hashable:
        return new.packages[0].kind == "file" or id(file)

    return paired(
        sorted(old.files, key=_badness),
        sorted(new.files, key=_badness),
        lambda file: file.place,
        lambda file: unversioned(file.place),
        lambda file: unversioned(posixpath.basename(file.place)),  # From /usr/sbin to /usr/bin.
        only_file,
    )


def relative(path: str, inputs: Iterable[str]) -> str:
    """Returns `path` below the input that holds it, or its last part if it is an input itself."""
    return _below(path, set(map(posixpath.normpath, inputs)))


def _below(path: str, roots: Container[str]) -> str:
    pure = PurePosixPath(posixpath.normpath(path))
    root = next((each for each in reversed(pure.parents) if str(each) in roots), None)
    return pure.name if root is None else str(pure.relative_to(root))


def _badness(file: ComparedFile) -> tuple[int, str]:
    return -len(file.findings), file.place


class _Unit(NamedTuple):
    side: "_Side"
    key: tuple[str, str]

    def load(self) -> ComparedPackage:
        return self.side.load(self.key)


class _Side:
    """Indexes a result's packages and findings by name and architecture."""

    def __init__(self, result: Result, selection: Selection) -> None:
        self._roots = set(map(posixpath.normpath, result.run.inputs))
        self._findings, self._packages = DiskTable[Finding](), DiskTable[Package]()
        for finding in result.findings:
            brief = replace(finding, message="", fix="", evidence=(), functions=())
            self._findings.add(brief, finding.package, canonical_arch(finding.arch))
        self._keys: dict[tuple[str, str], None] = {}
        for package in result.packages:
            if selection.wants_arch(package.arch) and selection.wants_name(package.name, package.source):
                name = unversioned(package.name) if package.kind in LOOSE_KINDS else package.name
                key = (name, sys.intern(canonical_arch(package.arch)))
                self._keys[key] = None
                self._packages.add(package, *key)

    @property
    def units(self) -> list[_Unit]:
        return [_Unit(self, key) for key in self._keys]

    def load(self, key: tuple[str, str]) -> ComparedPackage:
        unit = ComparedPackage(key, self._packages.under(*key))
        unit.files = [self._file(p, each.path, each) for p in unit.packages for each in p.binaries]
        files = {file.path: file for file in unit.files}
        for name in dict.fromkeys(package.name for package in unit.packages):
            for finding in self._findings.under(name, key[1]):
                if finding.path not in files:
                    files[finding.path] = self._file(unit.packages[0], finding.path, None)
                    unit.files.append(files[finding.path])
                files[finding.path].findings.append(finding)
        return unit

    def _file(self, package: Package, path: str, binary: Binary | None) -> ComparedFile:
        place = _below(path, self._roots) if package.has_loose_files else path
        return ComparedFile(path, place, canonical_arch((binary and binary.arch) or package.arch), binary)
