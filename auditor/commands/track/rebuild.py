"""Lays results over each other, and gives each source package its state. `track` and `diff` both ask here."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from unwind_audit.auditor.audit.join.static_libraries import Code, linked_archives
from unwind_audit.auditor.audit.unread import package_of
from unwind_audit.auditor.commands.track.builds import (
    BuildReader,
    Fault,
    PackageBuild,
    SourceKey,
    file_name,
    is_archive,
    source_key,
)
from unwind_audit.auditor.inputs.refs import Selection, is_debug_package
from unwind_audit.auditor.store.disk_table import DiskTable
from unwind_audit.reports.model.result import Problem, Result
from unwind_audit.reports.model.track import STATIC_LIBRARY, UNREAD, State, TrackedSource
from unwind_audit.rules.config.arches import NO_ARCH, canonical_arch

MAX_FINDINGS = 20  # That one source package keeps for its report.

_FEW_ABSENT = 0.1  # Of the source packages. A whole distribution does not lose more between two results.

Builds = dict[str, PackageBuild]  # By the binary package's name.


@dataclass(slots=True)
class Layer:
    """Says how one result relates to those below it."""

    is_whole: bool = True  # It is the whole distribution, and not a side tag or a Copr project.
    newer: int = 0  # How many of its builds replace an earlier one.
    older: list[str] = field(
        default_factory=list
    )  # The source packages that it takes back to an older build.
    other_arches: set[str] = field(default_factory=set)  # That the first result does not have.


class Rebuild:
    """Holds the latest build of every package. The first result is the distribution before the change."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._start: dict[SourceKey, Builds] = {}
        self._current: dict[SourceKey, Builds] = {}
        self._unread = defaultdict[SourceKey, set[str]](set)  # Binary packages.
        self._archives = DiskTable[Code]()  # Every build of every static library, since old ones stay linked.
        self._layers = 0
        self.arches: set[str] = set()

    def add(self, result: Result) -> Layer:
        """Lays `result` over the earlier ones."""
        layer, is_start = Layer(), not self._layers
        found = self._read(result, layer, is_start)
        if is_start:
            self._start = {key: dict(builds) for key, builds in found.items()}
        has_start_builds = not all(build.is_rebuilt for builds in found.values() for build in builds.values())
        is_filtered = "--package" in result.run.command.split()
        layer.is_whole = is_start or (not is_filtered and self._holds_all(found, has_start_builds))
        for key, builds in found.items():
            self._overlay(
                key,
                builds,
                layer,
                is_proof_of_absence=layer.is_whole and has_start_builds and result.complete,
            )
        self._note_unread(result.problems)
        self._layers += 1
        return layer

    def sources(self) -> list[TrackedSource]:
        """Returns the source packages that have or had code, by name and architecture."""
        return [self._source(key) for key in sorted({*self._current, *self._unread})]

    def with_faulty_libraries(self) -> set[SourceKey]:
        """Returns the source packages that have a shared library which is not known to keep the chain."""
        return self._unread.keys() | {
            key
            for key, builds in self._current.items()
            if any(".so" in fault.path for build in builds.values() for fault in build.faults)
        }

    def _read(self, result: Result, layer: Layer, is_start: bool) -> dict[SourceKey, Builds]:
        reader = BuildReader(result)
        found = defaultdict[SourceKey, Builds](dict)
        suspects: dict[int, Code] = {}
        faults: list[Fault] = []
        for package in result.packages:
            key = source_key(package)
            has_code = bool(package.binaries) or package.name in self._current.get(key, ())
            if not (has_code and self._wants(package.name, key)):
                continue
            if is_start:
                self.arches.add(key[1])
            elif key[1] not in self.arches and key[1] != NO_ARCH:
                layer.other_arches.add(key[1])
                continue
            build = reader.build(package, self._start.get(key, {}).get(package.name), is_start)
            if (rival := found[key].get(package.name)) and package.kind == "file":
                build.faults += rival.faults  # Loose files of one name are not builds of each other.
            elif rival and build.is_older(rival):
                continue
            found[key][package.name] = build
            by_path = {fault.path: fault for fault in build.faults} if build.is_rebuilt else {}
            for binary in package.binaries:
                if is_archive(binary.path):
                    self._add_archive(reader.code(package, binary))
                elif binary.path in by_path and binary.functions.keeps:
                    suspects[len(faults)] = reader.code(package, binary)
                    faults.append(by_path[binary.path])
        for index, archives in linked_archives(suspects, self._archives).items():
            faults[index].waits_for = {archive.path: archive.source for archive in archives}
        return found

    def _wants(self, name: str, key: SourceKey) -> bool:
        return self._selection.wants_arch(key[1]) and self._selection.wants_name(name, key[0])

    def _add_archive(self, archive: Code) -> None:
        if archive.signatures and not self._archives.holds(key := str(hash(archive))):
            self._archives.add(archive, key)

    def _holds_all(self, found: dict[SourceKey, Builds], has_start_builds: bool) -> bool:
        """Tells whether what a result leaves out was removed. A side tag holds nothing but rebuilds."""
        absent = len(self._current.keys() - found.keys())
        return absent <= max(1, len(self._current) * (0.5 if has_start_builds else _FEW_ABSENT))

    def _overlay(self, key: SourceKey, builds: Builds, layer: Layer, is_proof_of_absence: bool) -> None:
        current = self._current.setdefault(key, {})
        for name, build in builds.items():
            if name in current and build.is_older(current[name]):
                layer.older.append(key[0])
            elif name not in current or not build.is_same(current[name]):
                layer.newer += 1
        # A subpackage that a result leaves out may be merely unaudited, so it stays unless its files moved.
        for name in current.keys() - builds.keys():
            moved = {each for build in builds.values() for each in build.file_names}
            if is_proof_of_absence or all(file_name(fault.path) in moved for fault in current[name].faults):
                del current[name]
        current.update(builds)
        if unread := self._unread.pop(key, set()) - builds.keys():
            self._unread[key] = unread

    def _note_unread(self, problems: Iterable[Problem]) -> None:
        owners = {(name, key[1]): key for key, builds in self._current.items() for name in builds}
        for problem in map(package_of, problems):
            arch = canonical_arch(problem.arch)
            key = owners.get((problem.package, arch), (problem.source or problem.package, arch))
            if (
                arch in self.arches
                and not is_debug_package(problem.package)
                and self._wants(problem.package, key)
            ):
                self._unread[key].add(problem.package)

    def _source(self, key: SourceKey) -> TrackedSource:
        builds = sorted(
            self._current.get(key, {}).values(), key=lambda each: (not each.is_rebuilt, each.name)
        )
        state, faults = _state(builds)
        causes = Counter(STATIC_LIBRARY if fault.waits_for else fault.cause for fault in faults)
        cause = "" if state == "waiting" else next(iter(causes.most_common(1)), ("", 0))[0]
        if key in self._unread and state not in ("blocked", "needs-work"):
            state, cause = "waiting", UNREAD
        linked = {
            path: name for build in builds for each in build.faults for path, name in each.waits_for.items()
        }
        own = faults if state == "needs-work" else []
        return TrackedSource(
            name=key[0],
            arch=key[1],
            state=state,
            cause=cause,
            waits_for=tuple(sorted(set(linked.values()))),
            version=builds[0].version if builds else "",
            archives=tuple(sorted(linked)),
            ships_static_library=any(is_archive(fault.path) for build in builds for fault in build.faults),
            files=len(own),
            findings=tuple(fault.finding for fault in own if fault.finding)[:MAX_FINDINGS],
            provenance=builds[0].provenance if own else None,
            policy=builds[0].policy if own else "",
        )


def _state(builds: list[PackageBuild]) -> tuple[State, list[Fault]]:
    """Returns the state of a source package, and the faults that put it there."""
    by_state = defaultdict[State, list[Fault]](list)
    for build in builds:
        for fault in build.faults:
            by_state[_state_of(fault, build)].append(fault)
    worst_first: tuple[State, ...] = ("needs-work", "blocked", "waiting", "waived", "no-option")
    return next(((state, by_state[state]) for state in worst_first if state in by_state), ("done", []))


def _state_of(fault: Fault, build: PackageBuild) -> State:
    if fault.is_waived:
        return "waived"
    if not fault.has_option:
        return "no-option"
    if not build.is_rebuilt:
        return "waiting"
    return "blocked" if fault.waits_for else "needs-work"
