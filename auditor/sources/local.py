"""Finds the files to audit below a local path.

In an unpacked root file system, special files are part of the image; anywhere else they are a problem.
"""

import os
import re
import stat

from unwind_audit.auditor.inputs import triage
from unwind_audit.auditor.inputs.paths import installed_at
from unwind_audit.auditor.inputs.recognise import (
    identified,
    looks_like_recording,
    machine_of,
    recognise,
)
from unwind_audit.auditor.inputs.refs import Kind, Listing, Ref, Selection
from unwind_audit.auditor.sources.choice import choose
from unwind_audit.auditor.sources.links import VOLATILE, Links
from unwind_audit.auditor.sources.opening import open_regular
from unwind_audit.errors import UnreadableInput


def walk(path: str | os.PathLike[str], selection: Selection) -> Listing:
    """In order of path. Never raises: what cannot be read is among the problems."""
    return _Walk(os.fspath(path), selection).run()


class _Walk:
    def __init__(self, top: str, selection: Selection) -> None:
        self._top = top
        self._root = top if os.path.isdir(top) else ""
        self._links = Links(top)
        self._selection = selection
        self._listing = Listing()
        self._image = ""  # The last root file system that was entered.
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
        return bool(self._image) and path.startswith(self._image)

    def _directory(self, path: str) -> list[str]:
        names = sorted(os.listdir(path), key=os.fsencode)
        if "data" in names and "data.0" in names and _is_recording(os.path.join(path, "data")):
            if path == self._top or not path.endswith(".old"):  # From `perf record --threads`.
                self._listing.refs.append(Ref(path, Kind.RECORDING, self._root))
            names = [name for name in names if not re.fullmatch(r"data(\.\d+)?|kcore_dir", name)]
        if "usr" in names and not self._is_in_image(path):
            self._image = os.path.join(path, "")
            names = [n for n in names if n not in VOLATILE or not os.path.ismount(self._image + n)]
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
            elif (
                kind is Kind.ELF
                and self._selection.arches
                and not self._selection.wants_arch(machine_of(file))
            ):
                self._listing.filtered = True
                return
        self._listing.extend(choose([ref], self._selection) if ref.name else Listing([ref]))

    def _link(self, path: str, installed: str) -> None:
        if triage.is_debug_link(installed or path):
            self._listing.refs.append(Ref(path, Kind.LINK, self._root))
        else:
            self._links.check(
                path, installed=bool(installed), image=self._image if self._is_in_image(path) else ""
            )


def _is_recording(path: str) -> bool:
    if not stat.S_ISREG(os.lstat(path).st_mode):
        return False
    with open_regular(path) as file:
        return looks_like_recording(file.read(triage.HEAD_SIZE))
