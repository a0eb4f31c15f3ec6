"""Finds what on one side stands for what on the other, whatever their versions."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from unwind_audit.auditor.audit.gate.baseline import LOOSE_KINDS
from unwind_audit.auditor.inputs.refs import Selection
from unwind_audit.reports.model.result import Binary, Finding, Package, Result
from unwind_audit.rules.config.policy import canonical_arch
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
    """A binary, or another file that has findings, such as a kernel's configuration."""

    path: str
    place: str  # The path, less the tree that was audited.
    arch: str  # The code's own, under which a result counts its checks.
    binary: Binary | None
    findings: list[Finding] = field(default_factory=list)


@dataclass(slots=True)
class ComparedPackage:
    """All that one side has of one package name and architecture."""

    key: tuple[str, str]
    packages: list[Package] = field(default_factory=list)
    files: list[ComparedFile] = field(default_factory=list)

    @property
    def version(self) -> str:
        return ", ".join(dict.fromkeys(package.version for package in self.packages))


def paired_units(
    old: Result, new: Result, selection: Selection
) -> list[tuple[ComparedPackage | None, ComparedPackage | None]]:
    """Without those that have no code on either side."""
    before, after = _units(old, selection), _units(new, selection)

    def only_file(
        unit: ComparedPackage,
    ) -> Hashable:  # `diff old.tar new.tar` means those two, whatever their names.
        is_alone = len(before) == len(after) == 1 and unit.packages[0].kind in LOOSE_KINDS
        return unit.key[1] if is_alone else id(unit)

    def renamed(
        unit: ComparedPackage,
    ) -> Hashable:  # Where a package is named after its soname, libz1 becomes libz2.
        first = unit.packages[0]
        if first.kind in LOOSE_KINDS or not unit.files:
            return id(unit)
        return first.source, unit.key[1], frozenset(unversioned(file.place) for file in unit.files)

    pairs = paired(before, after, lambda unit: unit.key, renamed, only_file)
    return [pair for pair in pairs if any(unit and unit.files for unit in pair)]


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


def relative(path: str, inputs: Sequence[str]) -> str:
    """`path` below the input that holds it; its last part if it is an input itself."""
    path = posixpath.normpath(path)
    for given in map(posixpath.normpath, inputs):
        if path.startswith(f"{given}/"):
            return path[len(given) + 1 :]
        if given == "." and not path.startswith("/"):
            return path
    return posixpath.basename(path)


def _badness(file: ComparedFile) -> tuple[int, str]:
    return -len(file.findings), file.place


def _units(result: Result, selection: Selection) -> list[ComparedPackage]:
    findings: dict[tuple[str, str], dict[str, list[Finding]]] = defaultdict(lambda: defaultdict(list))
    for finding in result.findings:
        findings[finding.package, canonical_arch(finding.arch)][finding.path].append(finding)
    units: dict[tuple[str, str], ComparedPackage] = {}
    for package in result.packages:
        if selection.wants_arch(package.arch) and selection.wants_name(package.name, package.source):
            name = unversioned(package.name) if package.kind in LOOSE_KINDS else package.name
            key = (name, canonical_arch(package.arch))
            unit = units.setdefault(key, ComparedPackage(key))
            unit.packages.append(package)
            unit.files += (_file(result, package, each.path, each) for each in package.binaries)
    for unit in units.values():
        _attach(result, unit, findings)
    return list(units.values())


def _attach(
    result: Result, unit: ComparedPackage, findings: dict[tuple[str, str], dict[str, list[Finding]]]
) -> None:
    files = {file.path: file for file in unit.files}
    for name in dict.fromkeys(package.name for package in unit.packages):
        for path, found in findings.get((name, unit.key[1]), {}).items():
            if path not in files:
                files[path] = _file(result, unit.packages[0], path, None)
                unit.files.append(files[path])
            files[path].findings += found


def _file(result: Result, package: Package, path: str, binary: Binary | None) -> ComparedFile:
    place = relative(path, result.run.inputs) if package.kind == "file" else path
    return ComparedFile(path, place, canonical_arch((binary and binary.arch) or package.arch), binary)
