"""Makes sure that all that the user named was checked.

Each input, each `--arch`, each `--package` and each side of a `diff` selects something, or is a problem by
name. No waiver, baseline or `--fail-on` reaches a problem.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from unwind_audit.auditor.inputs.refs import NamedInput, Ref, Selection, is_debug_package
from unwind_audit.reports.model.result import Package, Problem, Result
from unwind_audit.rules.config.arches import canonical_arch
from unwind_audit.rules.facts.debug import DebugFileFacts
from unwind_audit.rules.facts.package import PackageFacts, PackageKind

_NOTHING = "no package or ELF binary was found"
_ONLY_DEBUG_FILES = "only debug files were found, and not their binaries"
_CHECK_THE_PATH = "check the path, and the build that should have filled it"


def unchecked(
    named: Sequence[NamedInput],
    selection: Selection,
    packages: Iterable[PackageFacts],
    refs: Mapping[str, Ref],
    *,
    complete: bool,
) -> list[Problem]:
    """Returns what an audit was asked for and did not check. `refs` are by `PackageFacts.input`.

    Unless the run is `complete` so far, what a filter wants may be in a file that could not be read.
    """
    inputs, filters = _Inputs(named), _Filters(selection)
    problems: list[Problem] = []
    copies: list[DebugFileFacts] = []
    for package in packages:
        ref = refs.get(package.input)
        inputs.add(package, ref.inputs if ref else ())
        if _is_audited(package):
            for part in (package, *package.by_owner()):
                filters.add(part)
        if ref:
            problems += _later_build(package, ref)
            copies += _unstripped_copies(package, ref)
    unmatched = [*filters.unmatched()] if complete and any(each.offered for each in named) else []
    # A filter that matches nothing empties every input: name the cause alone.
    problems += [*unmatched, *inputs.empty(filtered=not unmatched or inputs.audited)]
    if complete:
        problems += [*inputs.unread(), *_without_an_original(copies, packages)]
        if not problems and not inputs.audited and not _are_recordings(named):
            everything = ", ".join(each.location for each in named) or "the inputs"
            problems.append(Problem(input=everything, message=_NOTHING, hint=_CHECK_THE_PATH))
    return problems


def unused_lenders(named: Sequence[NamedInput]) -> list[Problem]:
    """Returns the inputs that hold nothing at all, which is all that a replay or one shard can tell."""
    empty = (each for each in _by_glob(named) if not any(named[i].offered or named[i].failed for i in each))
    return [_problem(named[index], _NOTHING, _CHECK_THE_PATH) for each in empty for index in each]


def uncompared(side: Result, name: str, selection: Selection, *, paired: bool) -> tuple[Problem, ...]:
    """Returns what a `diff` was asked for and did not compare on one side.

    `paired` says whether any package or recording is on both sides.
    """
    if not side.complete:
        return ()
    filters = _Filters(selection)
    for package in side.packages:
        wanted = selection.wants_arch(package.arch) and selection.wants_name(package.name, package.source)
        if wanted and (package.binaries or not is_debug_package(package.name)):
            filters.add(package)
    if unmatched := tuple(filters.unmatched()) if side.packages else ():
        return unmatched
    if paired:
        return ()
    message = "none of its packages with code is on the other side, so nothing was compared"
    return (Problem(input=name, message=message, hint="check that both sides are of one architecture"),)


def _is_audited(package: PackageFacts) -> bool:
    """Returns whether it counts as audited. A package without code does, but not one of debug files."""
    if package.binaries or package.kernels:
        return True
    return package.is_packaged and package.is_listed and not _is_debug_only(package)


def _is_debug_only(package: PackageFacts) -> bool:
    return bool(package.debug_files) or (package.is_packaged and is_debug_package(package.name))


def _later_build(package: PackageFacts, ref: Ref) -> Iterator[Problem]:
    built = package.provenance and package.provenance.build_time
    if ref.built_by and built and built > ref.built_by:
        message = "it was built after the named build had ended, so a later build has taken its place"
        hint = "give a rebuild another release, or save a build's result before it is rebuilt"
        yield Problem(input=ref.shown, message=message, hint=hint)


def _unstripped_copies(package: PackageFacts, ref: Ref) -> list[DebugFileFacts]:
    if package.kind is not PackageKind.FILE or ref.remote:
        return []
    return [file for file in package.debug_files if file.has_code and "/usr/lib/debug/" not in file.installed]


def _without_an_original(copies: Sequence[DebugFileFacts], packages: Iterable[PackageFacts]) -> list[Problem]:
    """Returns the programs that are only named like debug files, as `app.debug` is, and were not judged."""
    orphans = {copy.build_id for copy in copies}
    for package in packages if orphans else ():
        orphans.difference_update(binary.build_id for binary in package.binaries)
    message = "it has code, but its name makes it a debug file, and no audited binary has its build-id"
    hint = "rename it to have it audited, or add the binary that it is a copy of"
    return [
        Problem(input=copy.path, message=message, hint=hint) for copy in copies if copy.build_id in orphans
    ]


def _are_recordings(named: Sequence[NamedInput]) -> bool:
    return bool(named) and all(each.is_recording for each in named)


def _problem(named: NamedInput, message: str, hint: str) -> Problem:
    return Problem(input=named.location, message=message, hint=hint)


def _by_glob(named: Sequence[NamedInput]) -> Iterable[list[int]]:
    """Groups the files of one folder as one input, since `*.rpm` brings the source RPM along."""
    groups: dict[str | int, list[int]] = defaultdict(list)
    for index, each in enumerate(named):
        groups[each.folder or index].append(index)
    return groups.values()


class _Inputs:
    def __init__(self, named: Sequence[NamedInput]) -> None:
        self.audited = False
        self._named = named
        self._read: Counter[int] = Counter()
        self._fruitful: set[int] = set()
        self._arches: set[str] = set()  # Of all that was audited.
        self._debug_arches: dict[int, set[str]] = defaultdict(set)

    def add(self, package: PackageFacts, inputs: Sequence[int]) -> None:
        self._read.update(inputs)
        if _is_audited(package):
            self.audited = True
            self._fruitful.update(inputs)
            self._arches.update(map(canonical_arch, (package.arch, *(b.arch for b in package.binaries))))
        elif _is_debug_only(package):
            for index in inputs:
                self._debug_arches[index].add(canonical_arch(package.arch))

    def empty(self, filtered: bool) -> Iterator[Problem]:
        """Yields the inputs that gave nothing. With `filtered`, that includes those that filters emptied."""
        for group in _by_glob(self._named):
            lacking = [index for index in group if not self._is_accounted_for(index)]
            for index in lacking:
                named = self._named[index]
                if index in self._debug_arches and not named.filtered:
                    yield _problem(named, _ONLY_DEBUG_FILES, _CHECK_THE_PATH)
                elif len(lacking) == len(group) and not named.filtered:
                    yield _problem(named, _NOTHING, _CHECK_THE_PATH)
                elif len(lacking) == len(group) and filtered:
                    hint = "leave this input out, or widen the filters"
                    yield _problem(named, "--arch and --package select nothing of it", hint)

    def unread(self) -> Iterator[Problem]:
        """Yields the inputs of which a listed file was not read, whatever the reason."""
        for index, named in enumerate(self._named):
            if (lost := named.files - self._read[index]) > 0:
                yield _problem(named, f"{lost:,} of its {named.files:,} files were not read", "")

    def _is_accounted_for(self, index: int) -> bool:
        named = self._named[index]
        if index in self._fruitful or named.failed or self._read[index] < named.files:
            return True  # What was not read is a problem already.
        if index in self._debug_arches:
            return not self._debug_arches[index].isdisjoint(self._arches)
        lends = named.recordings or (named.offered and not named.files)  # Or debug packages of other builds.
        return bool(lends) and not named.filtered


@dataclass(slots=True)
class _Filters:
    selection: Selection
    _arches: set[str] = field(default_factory=set)
    _globs: set[str] = field(default_factory=set)

    def add(self, package: PackageFacts | Package) -> None:
        # An i686 library in an x86_64 package does not stand for the i686 packages.
        arches = [binary.arch for binary in package.binaries] if package.kind == "tar" else []
        self._arches.update(map(canonical_arch, (package.arch, *arches)))
        names = (package.name, package.source, f"{package.name}-debuginfo", f"{package.name}-dbgsym")
        for glob in self.selection.packages:
            if glob not in self._globs and any(fnmatchcase(name, glob) for name in names):
                self._globs.add(glob)

    def unmatched(self) -> Iterator[Problem]:
        for arch in self.selection.arches:
            if canonical_arch(arch) not in self._arches:
                yield self._problem(f"--arch {arch}", "--package" if self.selection.packages else "")
        for glob in self.selection.packages:
            if glob not in self._globs:
                yield self._problem(f"--package {glob}", "--arch" if self.selection.arches else "")

    def _problem(self, option: str, other: str) -> Problem:
        message = "it selects no package or binary" + (f" of those that {other} leaves" if other else "")
        return Problem(input=option, message=message, hint="check its spelling, and that the build gave one")
