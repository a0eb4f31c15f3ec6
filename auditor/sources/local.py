"""Finds the files to audit below a local path.

Symbolic links inside a directory are never followed. In an unpacked root file system, links and special files
are part of the image; anywhere else, whatever could hide an input is a problem.
"""

import os
import stat

from unwind_audit.auditor.recordings.opening import looks_like_recording
from unwind_audit.auditor.scan import triage
from unwind_audit.auditor.scan.paths import installed_at
from unwind_audit.auditor.scan.recognise import identified, identify, is_named_as_package, recognise
from unwind_audit.auditor.sources.opening import open_regular
from unwind_audit.auditor.sources.refs import Kind, Listing, Ref, Selection
from unwind_audit.errors import UnreadableInput
from unwind_audit.reports.result import Problem
from unwind_audit.rules.facts.package import SOURCE_ARCH
from unwind_audit.text import path_name

__all__ = ["identify", "walk"]

_VOLATILE = ("proc", "sys", "dev", "run")  # At the top of a root file system.


def walk(path: str | os.PathLike[str], selection: Selection) -> Listing:
    """In order of path. Never raises: what cannot be read is among the problems."""
    return _Walk(os.fspath(path), selection).run()


class _Walk:
    def __init__(self, top: str, selection: Selection) -> None:
        self._top = top
        self._root = top if os.path.isdir(top) else ""
        self._real_root = os.path.join(os.path.realpath(top), "")
        self._selection = selection
        self._listing = Listing()
        self._images: list[str] = []  # The root file systems met so far.
        self._seen: set[tuple[int, int]] = set()

    def run(self) -> Listing:
        pending = [self._top]
        while pending:
            path = pending.pop()
            try:
                pending += reversed(self._visit(path))
            except OSError as error:
                self._listing.problems.append(
                    Problem(input=path_name(path), message=error.strerror or str(error))
                )
            except UnreadableInput as error:
                self._listing.problems.append(
                    Problem(input=path_name(path), message=error.message, hint=error.hint)
                )
        return self._listing

    def _visit(self, path: str) -> list[str]:
        """Returns the paths below it."""
        named = path == self._top
        status = os.stat(path, follow_symlinks=named)
        if stat.S_ISDIR(status.st_mode):
            return self._directory(path) if self._is_new(status) else []
        installed = installed_at(path, self._root)
        if stat.S_ISREG(status.st_mode):
            self._file(path, status, named, bool(installed) or self._is_in_image(path))
        elif stat.S_ISLNK(status.st_mode):
            self._link(path, installed)
        elif named or not (installed or self._is_in_image(path) or stat.S_ISSOCK(status.st_mode)):
            raise UnreadableInput("a pipe, socket or device, not a regular file")
        return []

    def _is_new(self, status: os.stat_result) -> bool:
        count = len(self._seen)
        self._seen.add((status.st_dev, status.st_ino))
        return len(self._seen) > count

    def _is_in_image(self, path: str) -> bool:
        return path.startswith(tuple(self._images))

    def _directory(self, path: str) -> list[str]:
        names = sorted(os.listdir(path), key=os.fsencode)
        if "data" in names and "data.0" in names and _is_recording(os.path.join(path, "data")):
            if path == self._top or not path.endswith(".old"):  # From `perf record --threads`.
                self._listing.refs.append(Ref(path, Kind.RECORDING, self._root))
            return []
        if "usr" in names:
            self._images.append(os.path.join(path, ""))
            names = [name for name in names if name not in _VOLATILE]
        return [os.path.join(path, name) for name in names]

    def _file(self, path: str, status: os.stat_result, named: bool, installed: bool) -> None:
        with open_regular(path) as file:
            kind = recognise(file, path, named=named, installed=installed)
            if kind is None:
                return
            # Every name of a hard-linked binary is reported, as in a package.
            if kind not in (Kind.ELF, Kind.STATIC_ARCHIVE) and not self._is_new(status):
                return
            ref = Ref(path, kind, self._root, size=status.st_size)
            if kind in (Kind.RPM, Kind.DEB):
                ref = identified(ref, file)
        if not ref.name or self._is_wanted(ref):
            self._listing.refs.append(ref)

    def _is_wanted(self, ref: Ref) -> bool:
        wants = self._selection
        return (
            ref.arch != SOURCE_ARCH and wants.wants_arch(ref.arch) and wants.wants_name(ref.name, ref.source)
        )

    def _link(self, path: str, installed: str) -> None:
        if triage.is_debug_link(installed or path):
            self._listing.refs.append(Ref(path, Kind.LINK, self._root))
            return
        as_package = is_named_as_package(path, bool(installed))
        if not as_package and (installed or self._is_in_image(path)):
            return
        try:
            target = os.path.realpath(path, strict=True)
        except FileNotFoundError:
            if as_package:
                raise UnreadableInput("a symbolic link to nothing") from None
            return
        if not f"{target}/".startswith(self._real_root) and (as_package or _could_hold_input(target)):
            raise UnreadableInput(
                f"a symbolic link that leaves the tree, to {path_name(target)}, and is not followed",
                "to audit what it leads to, give that as an input of its own, and remove the link",
            )


def _is_recording(path: str) -> bool:
    if not stat.S_ISREG(os.lstat(path).st_mode):
        return False
    with open_regular(path) as file:
        return looks_like_recording(file.read(triage.HEAD_SIZE))


def _could_hold_input(target: str) -> bool:
    if not os.path.isfile(target):
        return os.path.isdir(target)
    with open_regular(target) as file:
        return recognise(file, target, named=False, installed=False) is not None
