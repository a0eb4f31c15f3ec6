"""Works out which libraries each program loads, and which of them would break its stacks."""

import itertools
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable
from dataclasses import replace
from functools import lru_cache

from unwind_audit.auditor.audit.join.build_ids import where
from unwind_audit.auditor.inputs.dynamic import expand_run_path
from unwind_audit.auditor.inputs.paths import merged
from unwind_audit.auditor.store.disk_table import DiskTable
from unwind_audit.frozen import frozen
from unwind_audit.reports.model.result import Chain, LibraryReach, ProgramReach, Reach
from unwind_audit.rules.facts.package import BinaryFacts, BinaryKind, PackageFacts

_LACKING = ("off", "partial")


@frozen
class _Binary:
    number: int
    input: str
    path: str
    arch: str
    soname: str  # Or else the file's name.
    chain: Chain
    needed: tuple[str, ...]
    package: str
    source: str
    version: str
    folder: str  # Where it is installed.
    run_path: tuple[str, ...]
    provided: bool = False  # Its package provides the name that it was looked up by. Else it is private.

    @property
    def build(self) -> tuple[str, str] | None:
        return (self.source, self.version) if self.source else None


# A library is its number, or the architecture and soname of one that is absent.
_Library = int | tuple[str, str]


class _Copies:
    """Holds the files that have one soname, and remembers each way in which they were narrowed."""

    def __init__(self, copies: list[_Binary]) -> None:
        self.copies = copies
        self._groups: dict[str, dict[Hashable, list[int]]] = {}
        self._narrowed: dict[tuple[str, frozenset[Hashable]], _Copies] = {}

    def preferring(self, trait: str, values: Collection[Hashable]) -> "_Copies":
        """Returns the copies whose `trait` is one of `values`, or all if there is none."""
        if len(self.copies) == 1:
            return self
        if trait not in self._groups:
            self._groups[trait] = defaultdict(list)
            for index, binary in enumerate(self.copies):
                self._groups[trait][getattr(binary, trait)].append(index)
        groups = self._groups[trait]
        if not (met := frozenset(value for value in values if value in groups)):
            return self
        if (trait, met) not in self._narrowed:
            indexes = sorted(index for value in met for index in groups[value])
            self._narrowed[trait, met] = _Copies([self.copies[index] for index in indexes])
        return self._narrowed[trait, met]


class Loader:
    """Resolves libraries as the dynamic linker would. It does not see those that dlopen loads."""

    def __init__(self) -> None:
        self._programs = DiskTable[_Binary]()
        self._libraries = DiskTable[_Binary]()  # By architecture and each of their names.
        self._numbers = itertools.count()
        self._requires = DiskTable[frozenset[str]]()  # By input.
        self._required = lru_cache(maxsize=64)(self._requires.first)
        # Only what some program loads comes into memory.
        self._loaded: dict[int, _Binary] = {}
        self._copies: dict[tuple[str, str], _Copies] = {}
        self._needs: dict[int, tuple[_Library, ...]] = {}
        self._failing: dict[_Library, tuple[_Library, ...]] = {}

    def add(self, package: PackageFacts, chain: Callable[[BinaryFacts], Chain]) -> None:
        if package.binaries and package.requires:
            self._requires.add(frozenset(map(_bare, package.requires)), package.input)
        provides = set(map(_bare, package.provides))
        for facts in package.binaries:
            if facts.kind is BinaryKind.STATIC_ARCHIVE or not facts.code.tally.has_walker:
                continue
            file_name = posixpath.basename(facts.path)
            needed = [*facts.needed, *([facts.interpreter] if facts.interpreter else [])]
            folder = posixpath.dirname(where(facts))
            binary = _Binary(
                next(self._numbers),
                package.input,
                facts.path,
                facts.arch,
                facts.soname or file_name,
                chain(facts),
                tuple(map(posixpath.basename, needed)),
                package.name,
                package.source,
                package.version,
                folder,
                tuple(merged(f"{each}/")[:-1] for each in expand_run_path(facts.run_path, folder)),
            )
            if facts.kind is BinaryKind.PROGRAM:
                self._programs.add(binary, package.name, facts.arch, facts.path)
            if facts.kind is BinaryKind.LIBRARY or facts.soname:
                for name in {binary.soname, file_name}:
                    self._libraries.add(replace(binary, provided=name in provides), facts.arch, name)

    def reach(self) -> Reach:
        programs = DiskTable[ProgramReach]()
        loaded_by = Counter[_Library]()
        for program in self._programs:
            failing = {library for each in self._direct(program) for library in self._failing_from(each)}
            loaded_by.update(failing)
            if failing:
                programs.add(self._program(program, failing))
        libraries = [self._library(library, count) for library, count in loaded_by.items()]
        libraries.sort(key=lambda e: (-e.programs, e.soname, e.arch, e.package or "", e.chain or ""))
        return Reach(
            programs_checked=len(self._programs), programs=programs.in_order(), libraries=tuple(libraries)
        )

    def _program(self, program: _Binary, failing: set[_Library]) -> ProgramReach:
        return ProgramReach(
            package=program.package,
            arch=program.arch,
            path=program.path,
            chain=program.chain,
            lacking=tuple(sorted({self._loaded[each].soname for each in failing if isinstance(each, int)})),
            absent=tuple(sorted(each[1] for each in failing if not isinstance(each, int))),
        )

    def _library(self, library: _Library, programs: int) -> LibraryReach:
        if not isinstance(library, int):
            return LibraryReach(soname=library[1], arch=library[0], programs=programs)
        binary = self._loaded[library]
        return LibraryReach(
            soname=binary.soname,
            arch=binary.arch,
            programs=programs,
            chain=binary.chain,
            package=binary.package,
            source=binary.source or binary.package,
        )

    def _failing_from(self, root: _Library) -> tuple[_Library, ...]:
        """Returns the libraries at fault among `root` and all that it loads, which may form a cycle."""
        if root not in self._failing:
            failing: set[_Library] = set()
            seen, waiting = {root}, [root]
            while waiting:
                library = waiting.pop()
                if library in self._failing:
                    failing.update(self._failing[library])
                    continue
                if not isinstance(library, int) or self._loaded[library].chain in _LACKING:
                    failing.add(library)
                if isinstance(library, int):
                    if library not in self._needs:
                        self._needs[library] = self._direct(self._loaded[library])
                    fresh = set(self._needs[library]) - seen
                    seen |= fresh
                    waiting += fresh
            self._failing[root] = tuple(failing)
        return self._failing[root]

    def _direct(self, user: _Binary) -> tuple[_Library, ...]:
        return tuple(self._resolve(user, name) for name in user.needed)

    def _resolve(self, user: _Binary, name: str) -> _Library:
        """Returns the copy that `user` would load, where several files have one soname."""
        found = self._copies_of(user.arch, name)
        if len(found.copies) > 1:
            on_run_path = (found.preferring("folder", [folder]) for folder in user.run_path)
            found = next((each for each in on_run_path if each is not found), found)
            found = (
                found.preferring("input", [user.input])  # A bundled copy, which a start-up script may choose.
                .preferring("package", self._required(user.input) or ())
                .preferring("provided", [True])
                .preferring("build", [user.build] if user.build else [])
                .preferring("folder", [user.folder])
            )
        return found.copies[0].number if found.copies else (user.arch, name)

    def _copies_of(self, arch: str, name: str) -> _Copies:
        if (arch, name) not in self._copies:
            copies = self._libraries.under(arch, name)
            self._loaded.update((copy.number, copy) for copy in copies)
            # /usr/lib64 goes before a private or glibc-hwcaps directory under it.
            copies.sort(key=lambda copy: (copy.path.count("/"), copy.package, copy.path, copy.input))
            self._copies[arch, name] = _Copies(copies)
        return self._copies[arch, name]


def _bare(dependency: str) -> str:
    """Returns the name alone: `libz.so.1` for `libz.so.1()(64bit)`, and `zlib1g` for `zlib1g (>= 1.2)`."""
    return dependency.partition(" ")[0].partition("(")[0]
