"""Finds the libraries that the dynamic linker would load for a program, without running anything.

The order is that of ld.so(8): DT_RPATH of the file and of those that loaded it, unless the file has
DT_RUNPATH; LD_LIBRARY_PATH; DT_RUNPATH; the folders of ld.so.conf; and the linker's own.
"""

import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache

from unwind_audit.auditor.inputs.dynamic import Dynamic, expand_run_path, read_dynamic
from unwind_audit.auditor.inputs.paths import real_path, root_of
from unwind_audit.auditor.inputs.refs import Kind, Listing, Ref
from unwind_audit.auditor.inputs.root_directory import PathBlob, RootDirectory
from unwind_audit.errors import MalformedInput, UnreadableInput
from unwind_audit.frozen import frozen
from unwind_audit.unwind.architecture import machine_name
from unwind_audit.unwind.elf.file import Elf

MAX_CONFIG_DEPTH = 4
MAX_CONFIG_SIZE = 1 << 16

_OWN_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")
_MUSL_FOLDERS = ("/lib", "/usr/local/lib", "/usr/lib")

Place = tuple[str, str]  # A root, which is empty for this host's, and a path in it.


@frozen
class _Loaded:
    file: PathBlob
    root: str
    origin: str  # The folder in `root` where it was found.
    machine: str
    dynamic: Dynamic
    inherited: tuple[Place, ...] = ()  # The DT_RPATH of the files that loaded it.

    def folders(self, run_path: tuple[str, ...], roots: list[str]) -> list[Place]:
        return [
            (root, folder)
            for written in run_path
            for root in ([self.root] if "ORIGIN" in written else roots)
            for folder in expand_run_path([written], self.origin)
        ]


def add_libraries(listing: Listing) -> None:
    """Adds what each ELF file that was named, and each program in a directory, would load."""
    search = _Search()
    for ref in [ref for ref in listing.refs if ref.kind is Kind.ELF and not ref.remote and not ref.label]:
        with listing.problems.noting(ref.location), suppress(MalformedInput):  # The scan reports the latter.
            listing.refs += search.libraries(ref, listing)


class _Search:
    def __init__(self) -> None:
        self._configured = cache(lambda root: tuple(_configured(RootDirectory(root), "/etc/ld.so.conf", 0)))
        self._open = cache(_open)

    def libraries(self, ref: Ref, listing: Listing) -> Iterator[Ref]:
        path = real_path(ref.location)
        root = root_of(path)
        program = self._open(root, path[len(root) :])
        if program is None or (ref.root and not program.dynamic.is_program):
            return
        interpreter = program.dynamic.interpreter
        # A build root or an unpacked package has no C library, and its programs would use this host's.
        is_whole = root and RootDirectory(root).open(interpreter or "/bin/sh")
        roots = [root] if is_whole or not root else [root, ""]
        loaded, names = [program], {program.dynamic.soname}
        for user in loaded:
            for name in (*filter(None, [interpreter]), *user.dynamic.needed):
                if name in names:
                    continue
                if library := self._find(name, user, roots, "musl" in (interpreter or "")):
                    loaded.append(library)
                    yield Ref(library.file.path, Kind.ELF, size=library.file.size)
                else:
                    hint = "install it, or add its directory to LD_LIBRARY_PATH"
                    listing.problems.complain(user.file.path, f"it needs {name}, which was not found", hint)
                names.update((name, library.dynamic.soname if library else None))

    def _find(self, name: str, user: _Loaded, roots: list[str], is_musl: bool) -> _Loaded | None:
        inherited = (*user.folders(user.dynamic.rpath, roots), *user.inherited)
        if "/" in name:
            places = user.folders((name,), roots)
        else:
            variable = os.environ.get("LD_LIBRARY_PATH", "") if "" in roots else ""
            folders = [
                *(() if user.dynamic.runpath else inherited),
                *(("", os.path.abspath(folder)) for folder in variable.split(":") if variable),
                *user.folders(user.dynamic.runpath, roots),
                *((root, folder) for root in roots for folder in self._system_folders(root, is_musl)),
            ]
            places = [(root, f"{folder}/{name}") for root, folder in folders]
        found = (self._open(*place) for place in places)
        library = next((each for each in found if each and each.machine == user.machine), None)
        return library and replace(library, inherited=inherited)

    def _system_folders(self, root: str, is_musl: bool) -> tuple[str, ...]:
        if is_musl:
            return _MUSL_FOLDERS
        names = RootDirectory(root).names
        multiarch = (
            f"{top}/{name}" for top in ("/lib", "/usr/lib") for name in names(top) if "-linux-" in name
        )
        return (*self._configured(root), *multiarch, *_OWN_FOLDERS)


def _open(root: str, path: str) -> _Loaded | None:
    if file := RootDirectory(root).open(path):
        with suppress(UnreadableInput):
            elf = Elf(file)
            return _Loaded(file, root, posixpath.dirname(path), machine_name(elf), read_dynamic(elf))
    return None


def _configured(root: RootDirectory, path: str, depth: int) -> Iterator[str]:
    """Yields the folders that a file such as /etc/ld.so.conf lists or includes."""
    file = root.open(path) if depth <= MAX_CONFIG_DEPTH else None
    for line in os.fsdecode(file.read(0, min(file.size, MAX_CONFIG_SIZE))).splitlines() if file else ():
        words = line.partition("#")[0].split()
        if words[:1] != ["include"]:
            yield from words[:1]
            continue
        for pattern in words[1:]:
            folder, glob = posixpath.split(posixpath.join(posixpath.dirname(path), pattern))
            for name in root.names(folder):
                if fnmatchcase(name, glob):
                    yield from _configured(root, f"{folder}/{name}", depth + 1)
