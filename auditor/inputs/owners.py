"""Finds the package that installed a file, in the databases of rpm, dpkg, conda and Python's installers.

Any directory above the file may be the top of a root file system or of an environment. A file that both
rpm and pip list is rpm's, since a packager built it.
"""

import csv
import os
import posixpath
import re
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Protocol

from unwind_audit.auditor.inputs.archives import manifests
from unwind_audit.auditor.inputs.archives.member import SPILL_ABOVE, File, HardLink, Member
from unwind_audit.auditor.inputs.paths import below_root, merged
from unwind_audit.auditor.inputs.root_directory import PathBlob, RootDirectory
from unwind_audit.errors import LimitExceeded, MalformedInput, UnreadableInput
from unwind_audit.rules.facts.package import Owner, PackageFacts
from unwind_audit.text import decode_name, path_name
from unwind_audit.unwind.elf.blob import Blob
from unwind_audit.unwind.elf.spill import Spool

MAX_DATABASE_FILE = 1 << 30
MAX_QUERY_STEPS = 10_000_000  # Of SQLite's machine. A look-up in rpm's own tables takes some hundreds.

_RPM_DATABASES = ("/usr/lib/sysimage/rpm/rpmdb.sqlite", "/var/lib/rpm/rpmdb.sqlite")
_DPKG = "/var/lib/dpkg"
_DATABASE_FILE = re.compile(
    r"/rpm/rpmdb\.sqlite$|/dpkg/(status|status\.d/[^/]+|info/[^/]+\.list)$"
    r"|/conda-meta/[^/]+\.json$|\.dist-info/(RECORD|METADATA|WHEEL)$"
)
_SEARCHES_WORTH_AN_INDEX = 24  # A replay asks for fewer of dpkg's files, and an audit for many more.


class Folder(Protocol):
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
        if self._is_root_of(path) and self._dpkg:
            with self._noting(f"{_DPKG}/status"):
                return self._dpkg.owner(path)
        return None

    def conda(self, path: str) -> PackageFacts | None:
        return self._conda.get(path)

    def python(self, path: str) -> PackageFacts | None:
        return self._python.get(path) or (self._commands.get(path) if path.startswith("/bin/") else None)

    def _is_root_of(self, path: str) -> bool:
        return ("var" in self._names or "usr" in self._names) and below_root(path) == path

    @cached_property
    def _rpm(self) -> "tuple[str, _RpmDatabase] | None":
        for path in _RPM_DATABASES:
            if blob := self._folder.open(path):
                with self._noting(path):
                    return path, _RpmDatabase(blob)
        return None

    @cached_property
    def _dpkg(self) -> "_DpkgDatabase | None":
        status, lists = [], {}
        for name in self._folder.names(f"{_DPKG}/info"):
            if name.endswith(".list"):
                lists[name.removesuffix(".list")] = self._read(f"{_DPKG}/info/{name}")
        for name in self._folder.names(f"{_DPKG}/status.d"):  # As distroless images have it.
            text = self._read(f"{_DPKG}/status.d/{name}")
            if name.endswith(".md5sums"):
                lists[name.removesuffix(".md5sums")] = re.sub(rb"(?m)^\w+  (\./)?", b"/", text)
            else:
                status.append(text)
        return _DpkgDatabase(b"\n\n".join([self._read(f"{_DPKG}/status"), *status]), lists) if lists else None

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

    @cached_property
    def _commands(self) -> dict[str, PackageFacts]:
        """Returns the owners of the programs in bin/, which a distant site-packages lists."""
        owners: dict[str, PackageFacts] = {}
        for python in (name for name in self._folder.names("/lib") if name.startswith(("python", "pypy"))):
            for site in (f"/lib/{python}/site-packages/", f"/lib/{python}/dist-packages/"):
                owners |= self._distributions(site, self._folder.names(site))
        return owners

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
                return _whole(blob)
        return b""

    @contextmanager
    def _noting(self, path: str) -> Iterator[None]:
        try:
            yield
        except UnreadableInput as error:
            self._problems.setdefault(self.top + path, error)


def _whole(blob: Blob) -> bytes:
    if blob.size > MAX_DATABASE_FILE:
        raise LimitExceeded(f"the file has {blob.size:,} bytes; the limit is {MAX_DATABASE_FILE:,}")
    return blob.read(0, blob.size)


def _recorded(record: bytes) -> list[str]:
    """Returns the paths in a RECORD that may be native code."""
    try:
        rows = [row for row in csv.reader(decode_name(record).splitlines(), strict=True) if row]
    except csv.Error as error:
        raise MalformedInput(f"the list of installed files is damaged: {error}") from error
    if any(len(row) != 3 for row in rows):
        raise MalformedInput("the list of installed files has a line that is not PATH,HASH,SIZE")
    return [row[0] for row in rows if not row[0].endswith((".py", ".pyc", ".pyi", ".h"))]


class _RpmDatabase:
    """Reads rpmdb.sqlite, as rpm's lib/backend/sqlite.cc writes it.

    The table Packages has the headers, and Basenames has each file's last name.
    """

    def __init__(self, blob: Blob) -> None:
        import sqlite3
        from urllib.parse import quote

        with self._as_our_error():
            if isinstance(blob, PathBlob):  # Immutable, so that SQLite neither locks nor writes anything.
                address = f"file:{quote(os.fsencode(blob.path))}?immutable=1"
                self._database = sqlite3.connect(address, uri=True, check_same_thread=False)
            else:
                data = _whole(blob)
                self._database = sqlite3.connect(":memory:")
                self._database.deserialize(data[:18] + b"\1\1" + data[20:])  # Memory has no write-ahead log.
            weakref.finalize(self, self._database.close)

    def owner(self, path: str) -> PackageFacts | None:
        from unwind_audit.auditor.inputs.archives.rpm import package_facts
        from unwind_audit.auditor.inputs.archives.rpm_header import Header

        name, steps = posixpath.basename(path), iter(range(MAX_QUERY_STEPS // 1000))
        self._database.set_progress_handler(lambda: next(steps, None) is None, 1000)
        query = "SELECT blob, idx FROM Basenames JOIN Packages USING (hnum) WHERE key = ? ORDER BY hnum DESC"
        with self._as_our_error():
            for data, index in self._database.execute(query, [name]):
                header = Header.from_database(data)
                folder = header.strings("dirnames")[header.numbers("dirindexes")[index]]
                if merged(decode_name(folder) + name) == merged(path) and header.is_installed(index):
                    return package_facts(header)
        return None

    @contextmanager
    def _as_our_error(self) -> Iterator[None]:
        import sqlite3

        try:
            yield
        except (sqlite3.Error, IndexError, TypeError, ValueError, MemoryError) as error:
            raise MalformedInput(f"rpm's database is damaged: {error}", "run `rpm --rebuilddb`") from error


class _DpkgDatabase:
    def __init__(self, status: bytes, lists: dict[str, bytes]) -> None:
        """Takes dpkg's status file and, for each NAME or NAME:ARCH, its paths one to a line."""
        self._status = status
        self._lists = lists
        self._searches = 0
        self._package = cache(self._describe)

    def owner(self, path: str) -> PackageFacts | None:
        # A package may list /lib/x for the file that a merged /usr keeps as /usr/lib/x.
        for spelling in dict.fromkeys((path, path.removeprefix("/usr"), merged(path))):
            if name := self._lister(spelling.encode()):
                return self._package(name)
        return None

    def _lister(self, path: bytes) -> str | None:
        self._searches += 1
        if self._searches > _SEARCHES_WORTH_AN_INDEX:
            return self._index.get(path)
        line = path + b"\n"
        found = (name for name, text in self._lists.items() if text.startswith(line) or b"\n" + line in text)
        return next(found, None)

    @cached_property
    def _index(self) -> dict[bytes, str]:
        return {path: name for name, text in reversed(self._lists.items()) for path in text.split(b"\n")}

    def _describe(self, qualified: str) -> PackageFacts:
        from unwind_audit.auditor.inputs.archives.deb import control_fields, package_facts

        name, _, arch = qualified.partition(":")
        for stanza in re.finditer(
            rb"(?m)^Package: %s$(?:\n.+)*" % re.escape(os.fsencode(name)), self._status
        ):
            fields = control_fields(stanza[0])
            if "version" in fields and arch in ("", fields.get("architecture")):
                return package_facts(fields)
        raise MalformedInput(f"dpkg's database lists files of {path_name(qualified)}, but not the package")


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


@dataclass(frozen=True, slots=True)
class _ArchivedFolder:
    top: str
    files: dict[str, Blob]
    folders: dict[str, set[str]]

    def names(self, path: str) -> list[str]:
        return sorted(self.folders.get(self.top + path.rstrip("/"), ()))

    def open(self, path: str) -> Blob | None:
        return self.files.get(self.top + path)
