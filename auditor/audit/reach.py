"""Which libraries each program loads, and which of them would break its stacks."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import cast

from unwind_audit.reports.model.result import Chain, LibraryReach, ProgramReach, Reach
from unwind_audit.rules.facts.joined import JoinedBinary
from unwind_audit.rules.facts.package import BinaryKind

_LACKING = ("off", "partial")

# A library is an index into the binaries of one architecture, or the soname of one that is absent.
_Library = int | str


def reach(binaries: Sequence[JoinedBinary], chain: Callable[[JoinedBinary], str]) -> Reach:
    """Libraries opened with dlopen are in no DT_NEEDED, so they are not seen."""
    by_arch = defaultdict(list)
    for binary in binaries:
        if binary.facts.kind is not BinaryKind.STATIC_ARCHIVE and binary.facts.code.tally.has_walker:
            by_arch[binary.facts.arch].append(binary)
    programs: list[ProgramReach] = []
    libraries: list[LibraryReach] = []
    for group in by_arch.values():
        loader = _Loader(group, [cast(Chain, str(chain(binary))) for binary in group])
        programs += loader.programs()
        libraries += loader.libraries()
    return Reach(
        programs_checked=sum(b.facts.kind is BinaryKind.PROGRAM for group in by_arch.values() for b in group),
        programs=tuple(sorted(programs, key=lambda each: (each.package, each.arch, each.path))),
        libraries=tuple(
            sorted(libraries, key=lambda each: (-each.programs, each.soname, each.arch, each.package or ""))
        ),
    )


class _Loader:
    """Plays the dynamic linker for the binaries of one architecture."""

    def __init__(self, binaries: Sequence[JoinedBinary], chains: Sequence[Chain]) -> None:
        self._binaries = binaries
        self._chains = chains
        self._providers = defaultdict(list)
        for index, binary in enumerate(binaries):
            file_name = posixpath.basename(binary.facts.path)
            if binary.facts.kind is BinaryKind.LIBRARY or binary.facts.soname:
                for name in {binary.facts.soname or file_name, file_name}:
                    self._providers[name].append(index)
        self._needs: dict[int, frozenset[_Library]] = {}
        self._failing: dict[_Library, frozenset[_Library]] = {}
        self._loaded_by: Counter[_Library] = Counter()

    def programs(self) -> Iterator[ProgramReach]:
        names: dict[frozenset[_Library], tuple[tuple[str, ...], tuple[str, ...]]] = {}
        for index, binary in enumerate(self._binaries):
            if binary.facts.kind is not BinaryKind.PROGRAM or not (failing := self._failing_libraries(index)):
                continue
            self._loaded_by.update(failing)
            if failing not in names:  # Programs with the same needs share their lists.
                lacking = {self._name(each) for each in failing if isinstance(each, int)}
                names[failing] = (
                    tuple(sorted(lacking)),
                    tuple(sorted(e for e in failing if isinstance(e, str))),
                )
            yield ProgramReach(
                package=binary.package.name,
                arch=binary.facts.arch,
                path=binary.facts.path,
                chain=self._chains[index],
                lacking=names[failing][0],
                absent=names[failing][1],
            )

    def libraries(self) -> Iterator[LibraryReach]:
        """Those that `programs` met."""
        arch = self._binaries[0].facts.arch
        for library, count in self._loaded_by.items():
            if isinstance(library, str):
                yield LibraryReach(soname=library, arch=arch, programs=count)
                continue
            package = self._binaries[library].package
            yield LibraryReach(
                soname=self._name(library),
                arch=arch,
                programs=count,
                chain=self._chains[library],
                package=package.name,
                source=package.source or package.name,
            )

    def _name(self, library: int) -> str:
        facts = self._binaries[library].facts
        return facts.soname or posixpath.basename(facts.path)

    def _failing_libraries(self, program: int) -> frozenset[_Library]:
        return frozenset().union(*map(self._failing_from, self._direct(program)))

    def _failing_from(self, root: _Library) -> frozenset[_Library]:
        """Among the library and all that it loads. Libraries can need each other, so this is no recursion."""
        if root not in self._failing:
            failing: set[_Library] = set()
            seen, waiting = {root}, [root]
            while waiting:
                library = waiting.pop()
                if library in self._failing:
                    failing |= self._failing[library]
                    continue
                if isinstance(library, str) or self._chains[library] in _LACKING:
                    failing.add(library)
                fresh = self._direct(library) - seen if isinstance(library, int) else frozenset()
                seen |= fresh
                waiting += fresh
            self._failing[root] = frozenset(failing)
        return self._failing[root]

    def _direct(self, index: int) -> frozenset[_Library]:
        if index not in self._needs:
            facts = self._binaries[index].facts
            wanted = [*facts.needed, *([facts.interpreter] if facts.interpreter else [])]
            self._needs[index] = frozenset(self._resolve(index, posixpath.basename(name)) for name in wanted)
        return self._needs[index]

    def _resolve(self, user: int, name: str) -> _Library:
        providers = self._providers.get(name)
        if not providers:
            return name
        if len(providers) == 1:
            return providers[0]
        return min(providers, key=lambda each: _preference(self._binaries[user], self._binaries[each], name))


def _preference(user: JoinedBinary, library: JoinedBinary, soname: str) -> tuple[object, ...]:
    """Least for the copy that the user would load, where several files have one soname."""
    ours, theirs = user.package, library.package
    return (
        theirs is not ours,  # A bundled copy, found through its run path.
        not any(each.split(" ")[0].partition("(")[0] == theirs.name for each in ours.requires),
        not any(each.partition("(")[0] == soname for each in theirs.provides),  # Else it is private.
        not (ours.source and (theirs.source, theirs.version) == (ours.source, ours.version)),
        posixpath.dirname(library.facts.path) != posixpath.dirname(user.facts.path),
        library.facts.path.count("/"),  # /usr/lib64, before a private or glibc-hwcaps directory under it.
        theirs.name,
        library.facts.path,
        theirs.input,
    )
