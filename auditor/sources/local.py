"""Finds the files to audit below a local path.

In an unpacked root file system, special files are part of the system; anywhere else they are a problem.
"""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

from unwind_audit.auditor.inputs import triage
from unwind_audit.auditor.inputs.archives.formats import (
    IMAGE_FILE,
    IMAGE_INDEXES,
    ZIP_KINDS,
    is_image_directory,
    kind_by_name,
)
from unwind_audit.auditor.inputs.paths import installed_at
from unwind_audit.auditor.inputs.recognise import (
    identified,
    is_named_as_package,
    looks_like_recording,
    machine_of,
    recognise,
)
from unwind_audit.auditor.inputs.refs import Kind, Listing, Ref, Selection, shown
from unwind_audit.auditor.sources.choice import choose
from unwind_audit.auditor.sources.opening import open_regular
from unwind_audit.errors import MalformedInput, UnreadableInput
from unwind_audit.text import path_name

VOLATILE = ("proc", "sys", "dev", "run")  # Mounted at the top of a live root file system.
MAX_FILES_SEARCHED = 2000  # Behind one link of a root file system, the nearest first.

_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")  # Python's and conda's.


class Links:
    def __init__(self, top: str) -> None:
        self._tree = os.path.join(os.path.realpath(top), "")
        self._holds_packages: dict[str, bool] = {}

    def check(self, path: str, *, installed: bool, system: str) -> None:
        """Raises if the link could hide an input.

        `system` is the root file system or environment in the tree that holds the link, if one does.

        Links of installed files lead anywhere, so only packages behind them count.
        """
        as_package = is_named_as_package(path, installed)
        lenient = (installed or bool(system)) and not as_package
        if lenient and system and os.path.lexists(system + (text := os.readlink(path))) and text[0] == "/":
            return
        try:
            target = os.path.realpath(path, strict=True)
        except FileNotFoundError:
            if as_package or not (lenient or self._is_inside(os.path.realpath(path))):
                raise UnreadableInput("a symbolic link to nothing") from None
            return
        except OSError:
            if lenient:
                return
            raise
        if self._is_inside(target):
            if as_package and os.path.isfile(target):  # Under its own name it need not be a package.
                _kind_of(target, path, installed=False)
        elif as_package or (self._has_packages(target) if lenient else _could_hold_input(target)):
            raise UnreadableInput(
                f"a symbolic link that leaves the tree, to {path_name(target)}, and is not followed",
                "give the entries of its directory as inputs: a link that is named is followed",
            )

    def _is_inside(self, target: str) -> bool:
        return f"{target}/".startswith(self._tree)

    def _has_packages(self, target: str) -> bool:
        if target not in self._holds_packages:
            files = islice(_files_below(target), MAX_FILES_SEARCHED)
            self._holds_packages[target] = any(map(_is_or_wraps_a_package, files))
        return self._holds_packages[target]


def _kind_of(file: str, name: str, *, installed: bool) -> Kind | None:
    with open_regular(file) as opened:
        return recognise(opened, name, named=False, installed=installed)


def _could_hold_input(target: str) -> bool:
    if not os.path.isfile(target):
        return os.path.isdir(target)
    return _kind_of(target, target, installed=False) is not None


def _is_or_wraps_a_package(path: str) -> bool:
    if is_named_as_package(path, installed=True):
        return True
    # An installed wheel or jar counts no more than a binary does, but it may wrap a package like any zip.
    name = "" if kind_by_name(path) in ZIP_KINDS else path
    try:
        return _kind_of(path, name, installed=True) in (Kind.RPM, Kind.DEB, Kind.TAR, Kind.IMAGE)
    except UnreadableInput as error:  # A file that we may not read is not known to be one.
        return isinstance(error, MalformedInput)


def _files_below(top: str) -> Iterator[str]:
    """Yields the files below `top`, the nearest first, or `top` itself if it is a file."""
    paths = [top]
    for path in paths:
        if path.split("/")[1] in VOLATILE:
            continue
        if not os.path.isdir(path) or os.path.islink(path):
            yield path
            continue
        with suppress(OSError):
            paths += (os.path.join(path, name) for name in sorted(os.listdir(path)))


def walk(path: str | os.PathLike[str], selection: Selection) -> Listing:
    """Lists the files at or below `path`, in order. What cannot be read is among the problems."""
    return _Walk(os.fspath(path), selection).run()


class _Walk:
    def __init__(self, top: str, selection: Selection) -> None:
        self._top = top
        self._root = top if os.path.isdir(top) else ""
        self._links = Links(top)
        self._selection = selection
        self._listing = Listing()
        # The last root file system or environment that was entered.
        self._system = os.path.join(top, "") if _is_in_an_environment(top) else ""
        self._systems: dict[str, str] = {}  # By each installed wheel or jar.
        self._seen: set[tuple[int, int]] = set()

    def run(self) -> Listing:
        pending = [self._top]
        while pending:
            path = pending.pop()
            try:
                pending += reversed(self._visit(path))
            except OSError as error:
                self._listing.problems.complain(path, error.strerror or str(error))
            except UnreadableInput as error:
                self._listing.problems.complain(path, error.message, error.hint)
        return self._with_arches_of_systems(self._listing)

    def _visit(self, path: str) -> list[str]:
        """Returns the paths below it."""
        named = path == self._top
        status = os.stat(path, follow_symlinks=named)
        if stat.S_ISDIR(status.st_mode):
            return self._directory(path) if self._is_new(status) else []
        installed = installed_at(path, self._root)
        if stat.S_ISREG(status.st_mode):
            self._file(path, status, named, bool(installed) or self._is_in_system(path))
        elif stat.S_ISLNK(status.st_mode):
            self._link(path, installed)
        elif named or not (installed or self._is_in_system(path) or stat.S_ISSOCK(status.st_mode)):
            raise UnreadableInput("a pipe, socket or device, not a regular file")
        return []

    def _is_new(self, status: os.stat_result) -> bool:
        count = len(self._seen)
        self._seen.add((status.st_dev, status.st_ino))
        return len(self._seen) > count

    def _is_in_system(self, path: str) -> bool:
        return bool(self._system) and path.startswith(self._system)

    def _directory(self, path: str) -> list[str]:
        names = sorted(os.listdir(path), key=os.fsencode)
        if "data" in names and "data.0" in names and _is_recording(os.path.join(path, "data")):
            if path == self._top or not path.endswith(".old"):  # From `perf record --threads`.
                self._listing.refs.append(Ref(path, Kind.RECORDING, self._root))
            names = [name for name in names if not re.fullmatch(r"data(\.\d+)?|kcore_dir", name)]
        if is_image_directory(names):
            self._add_images(path)
            names = [name for name in names if name not in IMAGE_INDEXES and not IMAGE_FILE.fullmatch(name)]
        if any(mark in names for mark in ("usr", *_OF_AN_ENVIRONMENT)) and not self._is_in_system(path):
            self._system = os.path.join(path, "")
            names = [n for n in names if n not in VOLATILE or not os.path.ismount(self._system + n)]
        return [os.path.join(path, name) for name in names]

    def _file(self, path: str, status: os.stat_result, named: bool, installed: bool) -> None:
        with open_regular(path) as file:
            kind = recognise(file, path, named=named, installed=installed)
            if kind is None:
                return
            # Every name of a hard-linked binary is reported, as in a package.
            if kind not in (Kind.ELF, Kind.STATIC_ARCHIVE) and not self._is_new(status):
                return
            if kind is Kind.IMAGE:
                self._add_images(path)
                return
            ref = Ref(path, kind, self._root, size=status.st_size)
            if kind in ZIP_KINDS and installed and not named:
                ref = replace(ref, arches=self._selection.arches, is_installed=True)
                self._systems[path] = self._system if self._is_in_system(path) else ""
            elif kind is Kind.JAR:
                ref = replace(ref, arches=self._selection.arches)
            elif kind in (Kind.RPM, Kind.DEB, Kind.WHEEL, Kind.CONDA) or kind_by_name(path) is kind:
                ref = identified(ref, file)
            elif (
                kind is Kind.ELF
                and self._selection.arches
                and not self._selection.wants_arch(machine_of(file))
            ):
                self._listing.filtered = True
                return
        self._listing.extend(choose([ref], self._selection) if ref.name else Listing([ref]))

    def _add_images(self, path: str) -> None:
        from unwind_audit.auditor.sources.images import list_images

        with self._listing.problems.noting(path):
            self._listing.extend(list_images(path, self._root, self._selection))

    def _with_arches_of_systems(self, listing: Listing) -> Listing:
        """Keeps each installed wheel or jar to the architectures of the programs around it."""

        @cache
        def arches(system: str) -> tuple[str, ...]:
            files = (ref for ref in listing.refs if ref.kind is Kind.ELF and ref.location.startswith(system))
            found = set()
            for ref in islice(files, MAX_FILES_SEARCHED):
                with suppress(UnreadableInput), open_regular(ref.location) as file:
                    found.add(machine_of(file))
            return tuple(sorted(found))

        for index, ref in enumerate(listing.refs):
            if ref.is_installed and not ref.arches:
                listing.refs[index] = replace(ref, arches=arches(self._systems[ref.location]))
        return listing

    def _link(self, path: str, installed: str) -> None:
        if triage.is_debug_link(installed or path):
            self._listing.refs.append(Ref(path, Kind.LINK, self._root))
        else:
            self._links.check(
                path, installed=bool(installed), system=self._system if self._is_in_system(path) else ""
            )


def _is_in_an_environment(path: str) -> bool:
    """Tells whether a directory lies in an environment's bin or lib. conda-build writes beside those."""
    top = Path(os.path.abspath(path))
    inside = (folder for folder in (top, *top.parents) if folder.name in ("bin", "lib", "lib64"))
    return any(os.path.lexists(folder.parent / mark) for folder in inside for mark in _OF_AN_ENVIRONMENT)


def _is_recording(path: str) -> bool:
    if not stat.S_ISREG(os.lstat(path).st_mode):
        return False
    with open_regular(path) as file:
        return looks_like_recording(file.read(triage.HEAD_SIZE))


_USUAL_PLACES = ("", "os", "debug", "debug/tree")


def list_path(path: str, selection: Selection) -> Listing:
    """Lists a local path.

    Files that no repository's metadata lists are all audited, so that a stale `repodata` hides nothing.
    """
    walked = walk(path, selection)
    if not os.path.isdir(path) or not (folders := _repositories(path, walked.refs)):
        return walked
    from unwind_audit.auditor.sources.repository import Repository, packages

    listing = Listing(filtered=walked.filtered)
    listed: set[str] = set()
    for folder in folders:
        with listing.problems.noting(folder):
            offered = packages(Repository((folder,), remote=False, root=path))
            listed.update(_key(ref.location) for ref in offered)
            listing.extend(choose(offered, selection))
    listing.refs += [ref for ref in walked.refs if _key(ref.location) not in listed]
    listing.spare += [ref for ref in walked.spare if _key(ref.location) not in listed]
    listing.problems += [problem for problem in walked.problems if _key(problem.input) not in listed]
    return listing


def _repositories(path: str, refs: list[Ref]) -> list[str]:
    """Looks above the packages that were found, which is cheaper than a second walk."""
    places = set(_USUAL_PLACES)
    for folder in {os.path.dirname(ref.location) for ref in refs if ref.kind is Kind.RPM}:
        parts = os.path.relpath(folder or ".", path).split("/")
        if parts[0] not in (".", ".."):
            places.update("/".join(parts[:end]) for end in range(1, len(parts) + 1))
    folders = [os.path.join(path, place) if place else path for place in sorted(places)]
    return [folder for folder in folders if os.path.lexists(os.path.join(folder, "repodata/repomd.xml"))]


def _key(path: str) -> str:
    return os.path.normpath(shown(path))
