"""Parses waivers, and finds the ones that match a finding without trying each."""

import datetime
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from unwind_audit.frozen import frozen
from unwind_audit.rules.config.arches import canonical_arch
from unwind_audit.rules.config.document import Document, Value, checked_arch, fold, suggestion
from unwind_audit.rules.registry import all_rules
from unwind_audit.rules.rule import Violation
from unwind_audit.text import counted
from unwind_audit.versions import unversioned

_ENDS = re.compile(r"([^*?[]*).*?([^*?\]]*)", re.DOTALL)  # The plain text before and after the wildcards.


def is_glob(text: str) -> bool:
    return any(character in text for character in "*?[")


def matches(text: str, globs: Iterable[str]) -> bool:
    # Equality first, for names such as `operator[]` and /usr/bin/[.
    return any(text == glob or fnmatchcase(text, glob) for glob in globs)


class GlobIndex:
    """Keeps an index of lists of globs, in which a list is known by its position."""

    def __init__(self, lists: Iterable[Iterable[str]]) -> None:
        self._owners: dict[str, set[int]] = defaultdict(set)
        for position, globs in enumerate(lists):
            for glob in globs:
                self._owners[glob].add(position)
        self._by_stem: dict[str, list[str]] = defaultdict(list)  # Plain names, without their versions.
        self._by_ends: dict[tuple[str, str], list[str]] = defaultdict(list)
        for glob in self._owners:
            if is_glob(glob) and (ends := _ENDS.fullmatch(glob)):
                start, end = ends[1], ends[2]
                self._by_ends[(start, "") if len(start) > len(end) else ("", end)].append(glob)
            else:
                self._by_stem[unversioned(glob)].append(glob)
        self._lengths = {(len(start), len(end)) for start, end in self._by_ends}
        self._present: Container[str] = ()
        self._gone: dict[str, list[str]] = {}  # By stem: its names that are not in `_present`.

    def matching(self, name: str, present: Container[str] | None = None) -> list[set[int]]:
        """Returns the positions of the lists that hold each glob that matches.

        Given the names that are `present`, a plain name that is gone stands for its other versions.
        """
        ends = {(name[:start], name[len(name) - end :]) for start, end in self._lengths}
        found = [glob for key in ends for glob in self._by_ends.get(key, ()) if fnmatchcase(name, glob)]
        if present is not None and self._by_stem:
            found += self._predecessors(unversioned(name), present)
        return [self._owners[glob] for glob in (name, *found) if glob in self._owners]

    def _predecessors(self, stem: str, present: Container[str]) -> list[str]:
        if stem not in self._by_stem:
            return []
        if present is not self._present:
            self._present, self._gone = present, {}
        if stem not in self._gone:
            self._gone[stem] = [name for name in self._by_stem[stem] if name not in present]
        return self._gone[stem]


_KEYS = ("package", "source", "rule", "reason", "arch", "path", "function", "bug", "expires")
_ANY = ("*",)


@frozen
class WaiverEntry:
    """Holds one waiver. Each tuple holds globs, of which one must match. An empty one sets no condition."""

    place: str
    reason: str
    packages: tuple[str, ...]
    rules: tuple[str, ...]
    sources: tuple[str, ...] = ()
    arches: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()
    bug: str | None = None
    expires: datetime.date | None = None  # The last day on which it holds.

    def expired(self, today: datetime.date) -> bool:
        return self.expires is not None and self.expires < today


@frozen
class Target:
    """Names the file and package that a finding is about."""

    package: str
    arch: str
    path: str
    source: str = ""
    loose: bool = False  # The package is named after a file, so its name can hold a version.
    neighbours: Container[str] = ()  # The paths in its package, or of all loose files.
    loose_names: Container[str] = ()  # Of all loose packages, in lower case.
    installed: str = ""  # Where a loose file would be installed, if its tree tells.
    being_built: str = ""  # The source package, if the file lies in the buildroot of a running rpmbuild.
    former: "Target | None" = None  # As a loose file or tar archive, which stored waivers may still name.


@frozen
class Match:
    waivers: tuple[int, ...] = ()  # Those that waive the finding, or would if they had not expired.
    waived: bool = False
    remark: str = ""  # Why a waiver that comes close does not hold.


class WaiverSet:
    def __init__(self, waivers: Sequence[WaiverEntry], today: datetime.date) -> None:
        self.waivers = waivers
        self.today = today
        self._packages = GlobIndex(map(str.lower, waiver.packages) for waiver in waivers)
        self._sources = GlobIndex(map(str.lower, waiver.sources or _ANY) for waiver in waivers)
        self._paths = GlobIndex(waiver.paths or _ANY for waiver in waivers)

    def match(self, rule: str, target: Target, violation: Violation) -> Match:
        if not self.waivers:
            return Match()
        former = self._reaching(rule, target.former) if target.former else []
        if not (near := sorted({*self._reaching(rule, target), *former})):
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
        """Returns the waivers that are for this rule and this file, whatever their functions and dates."""
        return [
            index
            for index in sorted({*self._by_names(target), *self._by_installed_path(target)})
            if matches(rule, self.waivers[index].rules)
            and _reaches_arch(self.waivers[index].arches or _ANY, target.arch)
        ]

    def _by_names(self, target: Target) -> Iterator[int]:
        conditions = [
            self._packages.matching(target.package.lower(), target.loose_names if target.loose else None),
            self._sources.matching(target.source.lower()),
            self._paths.matching(target.path, target.neighbours),
        ]
        for index in set().union(*min(conditions, key=lambda owners: sum(map(len, owners)))):
            if all(any(index in each for each in owners) for owners in conditions):
                yield index

    def _by_installed_path(self, target: Target) -> Iterator[int]:
        """Yields the waivers that were written for the package that a loose file will be part of.

        Which package that is, is not known yet. So a waiver must name this very file, unless rpmbuild says
        which source package it is building.
        """
        if not target.installed:
            return
        building = target.being_built.lower()
        for index in set().union(*self._paths.matching(target.installed, target.neighbours)):
            waiver = self.waivers[index]
            if building:
                names = [waiver.sources or _ANY, _ANY if waiver.paths else waiver.packages]
                if all(matches(building, map(str.lower, globs)) for globs in names):
                    yield index
            elif waiver.paths and not any("*" in path or "?" in path for path in waiver.paths):
                yield index

    def _misnamed(self, rule: str, target: Target) -> str:
        if target.source in ("", target.package):
            return ""
        if not (found := self._reaching(rule, replace(target, package=target.source))):
            return ""
        start = f"the waiver at {self.waivers[found[0]].place} names the source package, not {target.package}"
        return f"{start}; write `source` in place of `package` to waive all its packages"

    def _covering(self, indices: list[int], violation: Violation) -> tuple[int, ...]:
        """Returns the waivers that hold. Those of single functions must together name all at fault."""
        whole = [i for i in indices if not self.waivers[i].functions]
        listed = violation.functions
        if len(listed) < violation.function_count or self._unnamed(indices, listed):
            return tuple(whole)
        return (*whole, *self._naming(indices, listed))

    def _naming(self, indices: list[int], functions: Sequence[str]) -> list[int]:
        return [i for i in indices if any(matches(name, self.waivers[i].functions) for name in functions)]

    def _unnamed(self, indices: list[int], functions: Sequence[str]) -> list[str]:
        globs = [glob for i in indices for glob in self.waivers[i].functions]
        return [name for name in functions if not (name and matches(name, globs))]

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


def _reaches_arch(globs: Sequence[str], arch: str) -> bool:
    return matches(canonical_arch(arch), globs) or matches(arch.lower(), globs)


def parse_waivers(document: Document) -> list[WaiverEntry]:
    tables = document.root(["waiver"]).get("waiver")
    return [_waiver(table) for table in tables.each()] if tables else []


def _waiver(table: Value) -> WaiverEntry:
    entries = table.table(_KEYS)
    for key in ("source" if "source" in entries else "package", "rule", "reason"):
        if key not in entries:
            table.fail(f"this waiver has no `{key}`", "each needs `package` or `source`, `rule` and `reason`")
    for key, value in entries.items():
        if not value.each():  # It would read as "no condition", and waive everything.
            value.fail(f"`{key}` is empty")
    bug = entries.get("bug")
    return WaiverEntry(
        place=table.place,
        reason=entries["reason"].text(),
        packages=entries["package"].texts() if "package" in entries else _ANY,
        sources=entries["source"].texts() if "source" in entries else (),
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
