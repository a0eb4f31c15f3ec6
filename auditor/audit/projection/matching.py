"""Decides which audited binaries hold the code of each recorded module.

A wrong match must never raise a figure. So a binary that only shares the name can lower one but not raise
it, and where several could be the one, the range covers each.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from unwind_audit.auditor.audit.projection.tree import AuditedBinaries, Candidate
from unwind_audit.unwind.projection.functions import FunctionGroup
from unwind_audit.unwind.projection.module_names import (
    entry_point,
    is_library,
    is_public,
    library_stem,
    other_generation,
    shared_folders,
    stem,
)
from unwind_audit.unwind.projection.paths import CallPaths, PathModule

_IN_ANY_PROGRAM = frozenset(("", "main", "_start", "_init", "_fini"))
_TELLING_NAMES = 3  # A build may inline or rename fewer than so many.
_SMALL = 64 << 10  # Bytes of code. Below this, sizes say nothing.
_SHRUNK = 4  # A binary with less than this part of the recorded code is a shell around a library.

Functions = Callable[[Candidate], Sequence[FunctionGroup]]


class ModuleMatch(NamedTuple):
    homes: list[Candidate]  # Any of them may hold the code. Empty if the tree lacks it.
    proven: bool = True  # If not, their faults count and their merits do not.
    absent: str | None = None  # The file that the tree lacks.


class Matcher:
    def __init__(self, paths: CallPaths, tree: AuditedBinaries, arch: str, functions: Functions) -> None:
        self._modules = paths.modules
        self._tree = tree
        self._arch = arch
        self._functions = functions
        self._names: defaultdict[int, set[str]] = defaultdict(set)
        for frame in paths.frames:
            if frame.name not in _IN_ANY_PROGRAM:
                self._names[frame.module].add(frame.name)
        self._beside: defaultdict[int, set[int]] = defaultdict(set)  # The modules that share a path with it.
        for modules in paths.by_modules:
            for number in modules:
                self._beside[number] |= modules - {number}
        self._namesakes = cache(self._find_namesakes)
        self._defined = cache(self._count_defined)

    def of_other_builds(self) -> list[int]:
        """Returns the modules of which the tree has a build, but not the recorded one."""
        return [
            number
            for number, module in enumerate(self._modules)
            if (found := self._namesakes(number)) and all(c.facts.build_id != module.build_id for c in found)
        ]

    def names(self, number: int) -> frozenset[str]:
        """Returns the names of the module's recorded functions."""
        return frozenset(self._names[number])

    def match(self, number: int) -> ModuleMatch:
        module = self._modules[number]
        if same := [candidate for candidate in self._namesakes(number) if is_same_build(module, candidate)]:
            return ModuleMatch(same[:1])
        match = self._library(number) if is_library(module.name) else self._program(number)
        return match if match.homes else ModuleMatch([], proven=False, absent=module.name)

    def _program(self, number: int) -> ModuleMatch:
        """Matches a program, or the library that its code has moved into.

        Fedora's python3 is a shell around libpython, where Debian's holds the interpreter itself.
        """
        library = library_stem(self._modules[number].name)
        recorded_apart = any(stem(module.name) == library for module in self._modules)
        homes, proven, absent = [], True, None
        for program in self._nearest(number, self._namesakes(number)):
            sonames = [] if recorded_apart else [n for n in program.facts.needed if stem(n) == library]
            libraries = [c for c in self._tree.named(self._arch, library) if c.load_name in sonames]
            moved = [candidate for candidate in libraries if self._has_taken_in(number, candidate)]
            if moved and not self._defined(number, program):
                homes += moved
            elif self._fits(number, program):
                homes += [program, *moved]
            elif libraries:
                homes += libraries
                proven = proven and not any(self._is_hollow(number, c) for c in libraries)
            else:
                homes.append(program)
                proven, absent = False, absent or next(iter(sonames), None)
        return ModuleMatch(homes, proven, absent)

    def _library(self, number: int) -> ModuleMatch:
        """Matches a library, or the programs that called it and may now have its code built in."""
        beside = sorted(self._beside[number])
        hosts = [c for n in beside if not is_library(self._modules[n].name) for c in self._program(n).homes]
        callers = hosts + [candidate for other in beside for candidate in self._namesakes(other)]
        programs = [host for host in dict.fromkeys(hosts) if self._has_taken_in(number, host)]
        own = stem(self._modules[number].name)
        needed = {name for caller in callers for name in caller.facts.needed if stem(name) == own}
        libraries = self._namesakes(number)
        if needed or programs:  # One that they do not load is another version, or serves other programs.
            libraries = [candidate for candidate in libraries if candidate.load_name in needed]
        fitting = [candidate for candidate in libraries if self._fits(number, candidate)]
        if fitting or programs:
            return ModuleMatch(self._nearest(number, fitting) + programs)
        return ModuleMatch(self._nearest(number, libraries), proven=False)

    def _find_namesakes(self, number: int) -> list[Candidate]:
        module = self._modules[number]
        return [
            candidate
            for candidate in self._tree.named(self._arch, stem(module.name))
            if is_same_build(module, candidate) or _could_replace(module, candidate)
        ]

    def _nearest(self, number: int, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Returns the candidates in the most similar folder.

        Perl has List/Util/Util.so and Hash/Util/Util.so.
        """
        path = self._modules[number].path
        if is_public(path):
            return list(candidates)
        shared = [shared_folders(path, candidate.facts.path) for candidate in candidates]
        return [
            candidate for candidate, count in zip(candidates, shared, strict=True) if count == max(shared)
        ]

    def _count_defined(self, number: int, candidate: Candidate) -> int:
        names = self._names[number]
        return len(set().union(*(names.intersection(group.names) for group in self._functions(candidate))))

    def _has_taken_in(self, number: int, candidate: Candidate) -> bool:
        """Returns whether a binary of another name defines a real part of the module's functions."""
        if entry := entry_point(self._modules[number].name):
            return any(entry in group.names for group in self._functions(candidate))
        return 4 * self._defined(number, candidate) > len(self._names[number])

    def _fits(self, number: int, candidate: Candidate) -> bool:
        return not self._is_hollow(number, candidate) and not self._is_stranger(number, candidate)

    def _is_hollow(self, number: int, candidate: Candidate) -> bool:
        module = self._modules[number]
        return module.high - module.low > max(_SMALL, _SHRUNK * candidate.facts.code.code_size)

    def _is_stranger(self, number: int, candidate: Candidate) -> bool:
        """Returns whether it defines none of the recorded functions, although it would show their names."""
        names, facts = self._names[number], candidate.facts
        if not names or self._defined(number, candidate):
            return False
        if facts.soname and not f"{self._modules[number].name}.".startswith(f"{facts.soname}."):
            return True
        groups = self._functions(candidate)
        mostly_named = 2 * sum(len(group.names) for group in groups) > sum(group.count for group in groups)
        return mostly_named and len(names) >= _TELLING_NAMES


def is_same_build(module: PathModule, candidate: Candidate) -> bool:
    return module.build_id is not None and module.build_id == candidate.facts.build_id


def _could_replace(module: PathModule, candidate: Candidate) -> bool:
    """Returns whether the candidate can stand for the module.

    A browser's own libsqlite3.so, or the zstd of an initramfs, is not the system's.
    """
    facts = candidate.facts
    if is_public(module.path) and facts.installed and not is_public(facts.installed):
        return False
    return not other_generation(module.name, facts.path.rpartition("/")[2])
