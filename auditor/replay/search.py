"""Looks for one recording's modules and their debug files, and keeps why each one was not found."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto

from unwind_audit.auditor.inputs.paths import real_path
from unwind_audit.auditor.inputs.root_directory import PathBlob
from unwind_audit.auditor.replay import host
from unwind_audit.auditor.replay.module_sources import ModuleSources
from unwind_audit.auditor.replay.processes import mapped_files
from unwind_audit.auditor.scan.debug import crc, debug_sections
from unwind_audit.auditor.system.process_maps import DELETED
from unwind_audit.errors import UnreadableInput
from unwind_audit.frozen import frozen
from unwind_audit.rules.facts.package import Owner
from unwind_audit.unwind.architecture import machine_name, named, of_elf
from unwind_audit.unwind.elf.blob import Blob
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.perf.recording import RecordingInfo, task_architecture
from unwind_audit.unwind.perf.sample import Mapping
from unwind_audit.unwind.walks.elf_module import ElfModule
from unwind_audit.unwind.walks.module import MappedFile, Module, ModuleIdentity, is_generated

_VDSO_FILES = ("/vdso.so", "/vdso32.so")


class Why(Enum):
    ABSENT = auto()
    OTHER_BUILD = auto()
    OTHER_ARCHITECTURE = auto()
    UNPROVED = auto()
    UNREADABLE = auto()


@frozen
class Miss:
    why: Why
    text: str  # Of the first file that was refused.


_ABSENT = Miss(Why.ABSENT, "not found")
Candidates = Iterator[tuple[str, Blob | None]]  # Each with the place, as a message names it.


class ModuleSearch:
    """Finds a mapping's module, as a `FindModule`. Nothing is read until a stack leads into the mapping."""

    def __init__(self, sources: ModuleSources, info: RecordingInfo) -> None:
        self.misses: dict[MappedFile, Miss] = {}
        self.foreign_debug_files: set[MappedFile] = set()  # One was in its place, but of another build.
        self._sources = sources
        self._packaged = sources.packaged
        self._host = sources.host
        self._info = info
        self._found: dict[MappedFile, Module | None] = {}

    def __call__(self, mapping: Mapping) -> Module | None:
        file = MappedFile(mapping.path, mapping.build_id)
        if file not in self._found:
            self._found[file] = None if is_generated(file.path) else self._module(file, mapping)
        return self._found[file]

    def _module(self, file: MappedFile, mapping: Mapping) -> Module | None:
        candidates = self._by_id(file.build_id, mapping) if file.build_id else self._by_path(file, mapping)
        for place, blob in candidates:
            if blob is None:
                continue
            try:
                elf = Elf(blob)
                build_id = elf.build_id()
                miss = self._objection(place, elf, build_id, mapping)
            except UnreadableInput as error:
                miss = Miss(Why.UNREADABLE, f"the file {place} is unreadable: {error.message}")
            if miss is None:
                self.misses.pop(file, None)
                debug = self._debug_file(mapping, elf, build_id)
                return ElfModule(elf, debug, self._identity(file, build_id, blob))
            self.misses.setdefault(file, miss)
        self.misses.setdefault(file, _ABSENT)
        return None

    def _objection(self, place: str, elf: Elf, build_id: str | None, mapping: Mapping) -> Miss | None:
        if mapping.build_id and _same_id(mapping.build_id, build_id):
            text = elf.section(".text")
            has_code = text is not None or not any(section.name == ".text" for section in elf.sections)
            return None if has_code else Miss(Why.ABSENT, "only its debug file was found")
        if not self._could_run(elf, mapping):
            return Miss(Why.OTHER_ARCHITECTURE, f"the file {place} is for {machine_name(elf)}")
        if mapping.build_id:
            return Miss(Why.OTHER_BUILD, f"the file {place} is from another build")
        return None

    def _could_run(self, elf: Elf, mapping: Mapping) -> bool:
        low = mapping.end <= 1 << 32
        if elf.big_endian != self._info.big_endian or (elf.word_size == 4 and not low):
            return False
        if mapping.path.startswith("[vdso") and low and elf.word_size == 8:
            return False
        if not named(self._info.machine):
            return not self._info.machine or of_elf(elf) is None
        arch = task_architecture(self._info.machine, elf.big_endian, elf.word_size)
        return arch is not None and arch is of_elf(elf)

    def _by_id(self, build_id: str, mapping: Mapping) -> Candidates:
        path = mapping.path.removesuffix(DELETED)
        for member in self._packaged.binaries(build_id):
            yield f"in {member.package.input}", self._packaged.blob(member, self._info.build_ids)
        yield from self._in_sysroots(path)
        for blob in self._sources.cached(build_id, self._info.location):
            yield "in a build-id cache", blob
        yield "on this host", self._host.vdso() if path.startswith("[vdso") else self._host.open(path)
        yield from self._in_process(mapping)
        for tree in (*self._sources.sysroots.values(), *self._host.roots):
            yield "behind its build-id link", tree.open(f"/usr/lib/.build-id/{build_id[:2]}/{build_id[2:]}")
        yield "from debuginfod", self._sources.download(build_id, "executable")
        for member in self._packaged.at(path)[:1]:
            miss = Miss(Why.OTHER_BUILD, f"the file in {member.package.input} is from another build")
            self.misses.setdefault(MappedFile(path, build_id), miss)

    def _by_path(self, file: MappedFile, mapping: Mapping) -> Candidates:
        path = file.path.removesuffix(DELETED)
        if path.startswith("[vdso"):
            yield from self._in_sysroots(path)
            yield "on this host", self._host.vdso() if host.ran_this_kernel(self._info) else None
            return
        own = self._host.open(path)
        doubt = host.doubt_about(own, mapping, self._info) if own else ""
        if path != file.path:  # What lies at its path now, here or in its container, is another file.
            yield from self._in_process(mapping)
            successors = [own, *(root.open(path) for root in self._host.roots_of(mapping.pid, self._info))]
            yield from (found for found in self._in_sysroots(path) if not _is_among(found[1], successors))
            doubt = "it was replaced while the process ran" if own else ""
        else:
            yield from self._in_sysroots(path)
            yield "on this host", None if doubt else own
            yield from self._in_process(mapping)
        members = self._packaged.likeliest_at(path, self._info.build_ids)
        members = [member for member in members if self._is_of_this_machine(member.arch)]
        if len({member.build_id or id(member) for member in members}) > 1:
            miss = Miss(
                Why.UNPROVED, "it has no build-id in the recording, and the inputs hold several builds"
            )
            self.misses.setdefault(file, miss)
        elif members:
            yield f"in {members[0].package.input}", self._packaged.blob(members[0], self._info.build_ids)
        if doubt:
            text = f"it has no build-id in the recording, and this host's file will not do: {doubt}"
            self.misses.setdefault(file, Miss(Why.UNPROVED, text))

    def _is_of_this_machine(self, name: str) -> bool:
        arch = named(name)
        return arch is None or arch is task_architecture(self._info.machine, arch.big_endian, arch.word_size)

    def _in_process(self, mapping: Mapping) -> Candidates:
        if self._host.may_have_recorded(self._info):
            yield from ((f"of process {mapping.pid}", blob) for blob in mapped_files(mapping))

    def _in_sysroots(self, path: str) -> Iterator[tuple[str, PathBlob | None]]:
        for root, tree in self._sources.sysroots.items():
            for name in _VDSO_FILES if path.startswith("[vdso") else (path,):
                yield f"under {root}", tree.open(name)

    def _identity(self, file: MappedFile, build_id: str | None, blob: Blob) -> ModuleIdentity:
        name = posixpath.basename(file.path.removesuffix(DELETED))
        identity = ModuleIdentity(file.path, build_id, name, None, "build-id" if file.build_id else "path")
        identity = self._packaged.credited(identity, blob)
        if identity.package is None and (owner := self._owner(file, build_id, blob)):
            return replace(identity, source=owner.source, package=owner.name)
        return identity

    def _owner(self, file: MappedFile, build_id: str | None, blob: Blob) -> Owner | None:
        """Returns the package that installed this very build, wherever its bytes were found."""
        roots = (*self._sources.sysroots.values(), *self._host.roots)
        for installed in (blob, *(root.open(file.path) for root in roots if build_id)):
            with suppress(UnreadableInput):
                if not isinstance(installed, PathBlob) or Elf(installed).build_id() != build_id:
                    continue
                if owner := self._host.owners.of(real_path(installed.path)):
                    return owner
        return None

    def _debug_file(self, mapping: Mapping, elf: Elf, build_id: str | None) -> Elf | None:
        file = MappedFile(mapping.path, mapping.build_id)
        try:
            sections = debug_sections(elf)
        except UnreadableInput:
            return None
        if sections.has_dwarf and sections.has_symtab:
            return None
        link = sections.link
        for blob in self._debug_candidates(
            build_id, mapping, link.name if link else "", link.crc if link else None
        ):
            try:
                debug = Elf(blob) if blob else None
                # OpenEmbedded's debuglink names the binary too, and a cache holds both.
                if debug is None or not _adds_to(debug, elf):
                    continue
                if debug.build_id() == build_id and (build_id or (link and crc(debug.blob) == link.crc)):
                    self.foreign_debug_files.discard(file)
                    return debug
                self.foreign_debug_files.add(file)
            except UnreadableInput:
                continue
        return None

    def _debug_candidates(
        self, build_id: str | None, mapping: Mapping, link_name: str, link_crc: int | None
    ) -> Iterator[Blob | None]:
        for member in self._packaged.debug_files(build_id):
            if build_id or member.crc == link_crc:
                yield self._packaged.blob(member, self._info.build_ids)
        path = mapping.path.removesuffix(DELETED)
        folder = posixpath.dirname(path)
        places = [f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"] if build_id else []
        if link_name and "/" not in link_name:
            places += [f"{d}/{link_name}" for d in (folder, f"{folder}/.debug", f"/usr/lib/debug{folder}")]
        places.append(f"/usr/lib/debug{path}.debug")
        yield from (tree.open(place) for tree in self._sources.sysroots.values() for place in places)
        if build_id:
            yield from self._sources.cached(build_id, self._info.location)
        for root in (*self._host.roots, *self._host.roots_of(mapping.pid, self._info)):
            yield from map(root.open, places)
        if build_id:
            yield self._sources.download(build_id, "debuginfo")


def _is_among(file: PathBlob | None, others: list[PathBlob | None]) -> bool:
    return any(file and other and os.path.samestat(file.status, other.status) for other in others)


def _same_id(recorded: str, actual: str | None) -> bool:
    """Compares build-ids.

    perf keeps 20 bytes of one, and old versions do not say how many of them are padding.
    """
    return actual is not None and recorded.ljust(40, "0") == actual[:40].ljust(40, "0")


def _adds_to(debug: Elf, elf: Elf) -> bool:
    return any(
        debug.section(name) and not elf.section(name) for name in (".debug_info", ".debug_frame", ".symtab")
    )
