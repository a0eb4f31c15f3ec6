"""Waivers: findings that a person has accepted, each with a reason and perhaps a last day."""

import datetime
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import lru_cache

from unwind_audit.rules.config.arches import canonical_arch, checked_arch
from unwind_audit.rules.config.document import Document, Value, fold, suggestion
from unwind_audit.rules.registry import all_rules
from unwind_audit.rules.rule import Violation
from unwind_audit.text import counted
from unwind_audit.versions import unversioned

_REQUIRED = ("package", "rule", "reason")
_KEYS = (*_REQUIRED, "arch", "path", "function", "bug", "expires")


@dataclass(frozen=True, slots=True)
class WaiverEntry:
    """Each tuple holds globs, of which one must match. An empty one sets no condition."""

    place: str
    reason: str
    packages: tuple[str, ...]
    rules: tuple[str, ...]
    arches: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()
    bug: str | None = None
    expires: datetime.date | None = None  # The last day on which it holds.

    def expired(self, today: datetime.date) -> bool:
        return self.expires is not None and self.expires < today


@dataclass(frozen=True, slots=True)
class Target:
    """Where a finding is."""

    package: str
    arch: str
    path: str
    source: str = ""
    loose: bool = False  # The package is named after a file, so its name can hold a version.
    neighbours: Collection[str] = ()  # The paths in its package, or of all loose files.
    loose_names: Collection[str] = ()  # Of all loose packages, in lower case.


@dataclass(frozen=True, slots=True)
class Match:
    waivers: tuple[int, ...] = ()  # Those that waive the finding, or would if they had not expired.
    waived: bool = False
    remark: str = ""  # Why a waiver that comes close does not hold.


class WaiverSet:
    def __init__(self, waivers: Sequence[WaiverEntry], today: datetime.date) -> None:
        self.waivers = waivers
        self.today = today
        self._by_name: dict[str, list[int]] = defaultdict(list)
        self._with_globs: list[int] = []
        self._candidates = lru_cache(maxsize=16)(self._find_candidates)  # Findings come package by package.
        for index, waiver in enumerate(waivers):
            for package in waiver.packages:
                bucket = self._with_globs if is_glob(package) else self._by_name[unversioned(package.lower())]
                bucket.append(index)

    def match(self, rule: str, target: Target, violation: Violation) -> Match:
        if not (near := self._reaching(rule, target)):
            return Match(remark=self._misnamed(rule, target))
        live = [i for i in near if not self.waivers[i].expired(self.today)]
        if covering := self._covering(live, violation):
            return Match(covering, waived=True)
        if covering := self._covering(near, violation):
            expired = tuple(i for i in covering if i not in live)
            first = self.waivers[expired[0]]
            return Match(expired, remark=f"the waiver at {first.place} expired after {first.expires}")
        return Match(remark=self._shortfall(live, violation))

    def _reaching(self, rule: str, target: Target) -> list[int]:
        return [i for i in self._candidates(target.package) if _reaches(self.waivers[i], rule, target)]

    def _find_candidates(self, package: str) -> list[int]:
        name = package.lower()
        globbed = (i for i in self._with_globs if _matches(name, map(str.lower, self.waivers[i].packages)))
        return sorted({*self._by_name.get(unversioned(name), ()), *globbed})

    def _misnamed(self, rule: str, target: Target) -> str:
        if self._candidates(target.source) and (
            found := self._reaching(rule, replace(target, package=target.source))
        ):
            return (
                f"the waiver at {self.waivers[found[0]].place} names the source package, not {target.package}"
            )
        return ""

    def _covering(self, indices: list[int], violation: Violation) -> tuple[int, ...]:
        """Waivers of single functions hold only if, together, they name every function at fault."""
        whole = [i for i in indices if not self.waivers[i].functions]
        listed = violation.functions
        if len(listed) < violation.function_count or self._unnamed(indices, listed):
            return tuple(whole)
        return (*whole, *self._naming(indices, listed))

    def _naming(self, indices: list[int], functions: Sequence[str]) -> list[int]:
        return [i for i in indices if any(_matches(name, self.waivers[i].functions) for name in functions)]

    def _unnamed(self, indices: list[int], functions: Sequence[str]) -> list[str]:
        globs = [glob for i in indices for glob in self.waivers[i].functions]
        return [name for name in functions if not (name and _matches(name, globs))]

    def _shortfall(self, indices: list[int], violation: Violation) -> str:
        if indices and not violation.functions:
            place = self.waivers[indices[0]].place
            return f"the waiver at {place} names functions, but this finding is of the whole file"
        if not (naming := self._naming(indices, violation.functions)):
            return ""
        start = f"the waiver at {self.waivers[naming[0]].place} does not hold:"
        if unnamed := self._unnamed(indices, violation.functions):
            return f"{start} it does not name {unnamed[0] or 'a function without a symbol'}"
        unlisted = counted(violation.function_count - len(violation.functions), "more function")
        return f"{start} it cannot be checked against {unlisted} at fault; waive the file instead"


def is_glob(text: str) -> bool:
    return any(character in text for character in "*?[")


def _matches(text: str, globs: Iterable[str]) -> bool:
    # Equality first, for names such as `operator[]` and /usr/bin/[.
    return any(text == glob or fnmatchcase(text, glob) for glob in globs)


def _reaches(waiver: WaiverEntry, rule: str, target: Target) -> bool:
    return (
        _matches(rule, waiver.rules)
        and _reaches_package([package.lower() for package in waiver.packages], target)
        and (not waiver.arches or _reaches_arch(waiver.arches, target.arch))
        and (not waiver.paths or _reaches_path(waiver.paths, target))
    )


def _reaches_arch(globs: Sequence[str], arch: str) -> bool:
    return _matches(canonical_arch(arch), globs) or _matches(arch.lower(), globs)


def _reaches_package(globs: Sequence[str], target: Target) -> bool:
    name = target.package.lower()
    return _matches(name, globs) or (target.loose and _succeeds(name, globs, target.loose_names))


def _reaches_path(globs: Sequence[str], target: Target) -> bool:
    return _matches(target.path, globs) or _succeeds(target.path, globs, target.neighbours)


def _succeeds(name: str, globs: Sequence[str], present: Collection[str]) -> bool:
    """A plain name follows its file to a new version, once nothing has that very name."""
    gone = (glob for glob in globs if not is_glob(glob) and glob not in present)
    return unversioned(name) in map(unversioned, gone)


def parse_waivers(document: Document) -> list[WaiverEntry]:
    tables = document.root(["waiver"]).get("waiver")
    return [_waiver(table) for table in tables.each()] if tables else []


def _waiver(table: Value) -> WaiverEntry:
    entries = table.table(_KEYS)
    for key in _REQUIRED:
        if key not in entries:
            table.fail(f"this waiver has no `{key}`", "every waiver needs `package`, `rule` and `reason`")
    for key, value in entries.items():
        if not value.each():  # It would read as "no condition", and waive everything.
            value.fail(f"`{key}` is empty")
    bug = entries.get("bug")
    return WaiverEntry(
        place=table.place,
        reason=entries["reason"].text(),
        packages=entries["package"].texts(),
        rules=tuple(map(_rule, entries["rule"].each())),
        arches=tuple(map(_arch, entries["arch"].each())) if "arch" in entries else (),
        paths=entries["path"].texts() if "path" in entries else (),
        functions=entries["function"].texts() if "function" in entries else (),
        bug=None if bug is None else str(bug.raw) if type(bug.raw) is int else bug.text(),
        expires=entries["expires"].date() if "expires" in entries else None,
    )


def _rule(value: Value) -> str:
    glob = fold(value.text())
    if not any(fnmatchcase(id, glob) for id in all_rules()):
        value.fail(f"unknown rule `{value.text()}`", suggestion(glob, list(all_rules())))
    return glob


def _arch(value: Value) -> str:
    name = value.text()
    return name.lower() if is_glob(name) else checked_arch(name, value)
