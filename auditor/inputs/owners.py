"""Finds the package that installed a file, in the databases of rpm, dpkg, conda and Python's installers.

Any directory above the file may be the top of a root file system or of an environment. A file that both
rpm and pip list is rpm's, since a packager built it.
"""

import csv
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from typing import Protocol

from unwind_audit.auditor.inputs.archives import manifests
from unwind_audit.auditor.inputs.archives.member import SPILL_ABOVE, File, HardLink, Member
from unwind_audit.auditor.inputs.paths import below_root
from unwind_audit.auditor.inputs.root_directory import RootDirectory
from unwind_audit.auditor.inputs.system_databases import DPKG, DpkgDatabase, RpmDatabase, whole_file
from unwind_audit.errors import MalformedInput, UnreadableInput
from unwind_audit.frozen import frozen
from unwind_audit.rules.facts.package import Owner, PackageFacts
from unwind_audit.text import decode_name, path_name
from unwind_audit.unwind.elf.blob import Blob
from unwind_audit.unwind.elf.spill import Spool

_RPM_DATABASES = ("/usr/lib/sysimage/rpm/rpmdb.sqlite", "/var/lib/rpm/rpmdb.sqlite")
_INTERPRETER = re.compile(r"/bin/(python|pypy)[\d.]*")  # No wheel installs it, so no RECORD need be read.
_DATABASE_FILE = re.compile(
    r"/rpm/rpmdb\.sqlite$|/dpkg/(status|diversions|status\.d/[^/]+|info/[^/]+\.list)$"
    r"|/conda-meta/[^/]+\.json$|\.dist-info/(RECORD|METADATA|WHEEL)$"
)


class Folder(Protocol):
    """Lists and opens the paths below one folder, on disk or in an archive."""

    def names(self, path: str) -> list[str]: ...
    def open(self, path: str) -> Blob | None: ...


class Owners:
    """Answers for one file system: this host's, unless `folder_at` opens the folders of another."""

    def __init__(self, folder_at: Callable[[str], Folder] = RootDirectory) -> None:
        self.problems: dict[str, UnreadableInput] = {}  # By the path of a database's file.
        self._at = cache(lambda top: _Databases(top, folder_at(top), self.problems))

    def of(self, path: str) -> Owner | None:
        """Returns the owner of the file at an absolute path that has no symbolic link in it."""
        parts = path.split("/")
        above = [self._at("/".join(parts[:end])) for end in range(len(parts) - 1, 0, -1)]
        for ask in (_Databases.rpm, _Databases.dpkg, _Databases.conda, _Databases.python):
            for databases in above:
                if p := ask(databases, path_name(path[len(databases.top) :])):
                    top = path_name(databases.top + p.root) or "/"
                    return Owner(p.kind, p.name, p.arch, p.version, p.source, p.builder, p.optflags, top)
        return None


class _Databases:
    """Reads each database that one folder may have, when it is first asked."""

    def __init__(self, top: str, folder: Folder, problems: dict[str, UnreadableInput]) -> None:
        self.top = top
        self._folder = folder
        self._problems = problems
        self._names = folder.names("/")

    def rpm(self, path: str) -> PackageFacts | None:
        if self._is_root_of(path) and self._rpm:
            place, database = self._rpm
            with self._noting(place):
                return database.owner(path)
        return None

    def dpkg(self, path: str) -> PackageFacts | None:
        if self._is_root_of(path):
            with self._noting(f"{DPKG}/status"):
                return self._dpkg.owner(path)
        return None

    def conda(self, path: str) -> PackageFacts | None:
        return self._conda.get(path)

    def python(self, path: str) -> PackageFacts | None:
        may_be_command = path.startswith("/bin/") and not _INTERPRETER.fullmatch(path)
        return self._python.get(path) or (self._command(path) if may_be_command else None)

    def _is_root_of(self, path: str) -> bool:
        return ("var" in self._names or "usr" in self._names) and below_root(path) == path

    @cached_property
    def _rpm(self) -> tuple[str, RpmDatabase] | None:
        for path in _RPM_DATABASES:
            if blob := self._folder.open(path):
                with self._noting(path):
                    return path, RpmDatabase(blob)
        return None

    @cached_property
    def _dpkg(self) -> DpkgDatabase:
        return DpkgDatabase(self._folder.names, self._read)

    @cached_property
    def _conda(self) -> dict[str, PackageFacts]:
        owners: dict[str, PackageFacts] = {}
        for name in self._folder.names("/conda-meta") if "conda-meta" in self._names else ():
            if name.endswith(".json"):
                with self._noting(f"/conda-meta/{name}"):
                    record = manifests.json_object(self._read(f"/conda-meta/{name}"), "the file")
                    if not isinstance(files := record.get("files", []), list):
                        raise MalformedInput("conda's record has no list of files")
                    owners |= dict.fromkeys((f"/{file}" for file in files), manifests.conda(record))
        return owners

    @cached_property
    def _python(self) -> dict[str, PackageFacts]:
        return self._distributions("/", self._names)

    def _command(self, path: str) -> PackageFacts | None:
        """Returns the owner of a program in bin/, which a distant site-packages lists."""
        for (site, name), record in self._records.items():
            if os.fsencode(path) in record and (owner := self._distributions(site, [name]).get(path)):
                return owner
        return None

    @cached_property
    def _records(self) -> dict[tuple[str, str], bytes]:
        """Returns each RECORD under lib/, unparsed, by its site and its dist-info folder."""
        pythons = (name for name in self._folder.names("/lib") if name.startswith(("python", "pypy")))
        sites = (f"/lib/{python}/{kind}-packages/" for python in pythons for kind in ("site", "dist"))
        folders = ((site, name) for site in sites for name in self._folder.names(site))
        return {
            (site, name): self._read(f"{site}{name}/RECORD")
            for site, name in folders
            if name.endswith(".dist-info")
        }

    def _distributions(self, site: str, names: list[str]) -> dict[str, PackageFacts]:
        owners: dict[str, PackageFacts] = {}
        for name in (name for name in names if name.endswith(".dist-info")):
            metadata, wheel, record = (
                self._read(f"{site}{name}/{f}") for f in ("METADATA", "WHEEL", "RECORD")
            )
            package = manifests.wheel(metadata, wheel, path_name(name.removesuffix(".dist-info")))
            package = replace(package, root=site.rstrip("/"))
            with self._noting(f"{site}{name}/RECORD"):
                owners |= dict.fromkeys((posixpath.normpath(site + f) for f in _recorded(record)), package)
        return owners

    def _read(self, path: str) -> bytes:
        """Returns nothing for a file that is absent or cannot be read."""
        with self._noting(path):
            if blob := self._folder.open(path):
                return whole_file(blob)
        return b""

    @contextmanager
    def _noting(self, path: str) -> Iterator[None]:
        try:
            yield
        except UnreadableInput as error:
            self._problems.setdefault(self.top + path, error)


def _recorded(record: bytes) -> list[str]:
    """Returns the paths in a RECORD that may be native code."""
    try:
        rows = [row for row in csv.reader(decode_name(record).splitlines(), strict=True) if row]
    except csv.Error as error:
        raise MalformedInput(f"the list of installed files is damaged: {error}") from error
    if any(len(row) != 3 for row in rows):
        raise MalformedInput("the list of installed files has a line that is not PATH,HASH,SIZE")
    return [row[0] for row in rows if not row[0].endswith((".py", ".pyc", ".pyi", ".h"))]


class ArchivedDatabases:
    """Keeps the files of package databases as the members of an archive go by."""

    def __init__(self) -> None:
        self._files: dict[str, Blob] = {}
        self._names: dict[str, set[str]] = defaultdict(set)
        self._spool = Spool(SPILL_ABOVE)

    def add(self, member: Member) -> bool:
        """Returns whether it is such a file, and then uses up its bytes."""
        if not _DATABASE_FILE.search(path := member.path):
            return False
        if isinstance(member, File):
            self._files[path] = self._spool.add(member.pieces(), member.size, path)
        elif isinstance(member, HardLink) and member.same_as in self._files:
            self._files[path] = self._files[member.same_as]
        while path:
            path, _, name = path.rpartition("/")
            self._names[path].add(name)
        return True

    def owners(self) -> Owners | None:
        return Owners(lambda top: _ArchivedFolder(top, self._files, self._names)) if self._files else None


@frozen
class _ArchivedFolder:
    top: str
    files: dict[str, Blob]
    folders: dict[str, set[str]]

    def names(self, path: str) -> list[str]:
        return sorted(self.folders.get(self.top + path.rstrip("/"), ()))

    def open(self, path: str) -> Blob | None:
        return self.files.get(self.top + path)
