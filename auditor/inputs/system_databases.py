"""Asks the databases of rpm and dpkg which package installed a path."""

import os
import posixpath
import re
import sqlite3
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from urllib.parse import quote

from unwind_audit.auditor.inputs.archives import manifests
from unwind_audit.auditor.inputs.paths import merged
from unwind_audit.auditor.inputs.root_directory import PathBlob
from unwind_audit.errors import LimitExceeded, MalformedInput
from unwind_audit.rules.facts.package import PackageFacts
from unwind_audit.text import decode_name, path_name
from unwind_audit.unwind.elf.blob import Blob

DPKG = "/var/lib/dpkg"
MAX_FILE_SIZE = 1 << 30
MAX_QUERY_STEPS = 10_000_000  # Of SQLite's machine. A look-up in rpm's own tables takes some hundreds.

_SEARCHES_WORTH_AN_INDEX = 24  # A replay asks for fewer of dpkg's files, and an audit for many more.


def whole_file(blob: Blob) -> bytes:
    if blob.size > MAX_FILE_SIZE:
        raise LimitExceeded(f"the file has {blob.size:,} bytes; the limit is {MAX_FILE_SIZE:,}")
    return blob.read(0, blob.size)


class RpmDatabase:
    """Reads rpmdb.sqlite, as rpm's lib/backend/sqlite.cc writes it.

    The table Packages has the headers, and Basenames has each file's last name.
    """

    def __init__(self, blob: Blob) -> None:
        with self._as_our_error():
            # SQLite resolves links itself, and would take a container's /proc/PID/root for this host's.
            if isinstance(blob, PathBlob) and not blob.path.startswith("/proc/"):
                # Immutable, so that it neither locks nor writes anything.
                address = f"file:{quote(os.fsencode(blob.path))}?immutable=1"
                self._database = sqlite3.connect(address, uri=True, check_same_thread=False)
            else:
                data = whole_file(blob)
                self._database = sqlite3.connect(":memory:", check_same_thread=False)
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
        try:
            yield
        except (sqlite3.Error, IndexError, TypeError, ValueError, MemoryError) as error:
            raise MalformedInput(f"rpm's database is damaged: {error}", "run `rpm --rebuilddb`") from error


class DpkgDatabase:
    """Reads the lists of installed files as they are needed, since a system has a thousand or more."""

    def __init__(self, names: Callable[[str], list[str]], read: Callable[[str], bytes]) -> None:
        self._read = read
        # Distroless images have a status file and a list of digests for each package.
        separate = [f"{DPKG}/status.d/{name}" for name in names(f"{DPKG}/status.d")]
        self._statuses = [f"{DPKG}/status", *(path for path in separate if not path.endswith(".md5sums"))]
        self._lists = [f"{DPKG}/info/{name}" for name in names(f"{DPKG}/info") if name.endswith(".list")]
        self._lists += [path for path in separate if path.endswith(".md5sums")]
        self._texts: dict[str, bytes] = {}
        self._searches = 0
        self._package = cache(self._describe)

    def owner(self, path: str) -> PackageFacts | None:
        # A package may list /lib/x for the file that a merged /usr keeps as /usr/lib/x.
        spellings = [each.encode() for each in dict.fromkeys((path, path.removeprefix("/usr"), merged(path)))]
        self._searches += 1
        found: Iterator[str]
        diversion = next(filter(None, map(self._diversions.get, spellings)), None)
        if diversion and (lists := self._diverted(spellings, *diversion)):
            found = iter(lists)
        elif self._searches > _SEARCHES_WORTH_AN_INDEX:
            found = (self._index[each] for each in spellings if each in self._index)
        else:
            lines = [b"\n%s\n" % each for each in spellings]
            found = (name for name in self._likeliest(path) if any(n in self._text(name) for n in lines))
        return next(map(self._package, found), None)

    @cached_property
    def _diversions(self) -> dict[bytes, tuple[bytes, str]]:
        """Returns, for both paths of each diversion, the path that packages list and who diverted it."""
        lines = self._read(f"{DPKG}/diversions").splitlines()
        entries = zip(lines[::3], lines[1::3], lines[2::3], strict=False)
        return {path: (old, os.fsdecode(by)) for old, new, by in entries for path in (old, new)}

    def _diverted(self, spellings: list[bytes], listed: bytes, diverter: str) -> list[str]:
        """Returns the lists that have a diverted path. The diverter's file lies there, and others aside."""
        found = [name for name in self._lists if b"\n%s\n" % listed in self._text(name)]
        return sorted(found, key=lambda name: (_package_of(name)[0] == diverter) != (listed in spellings))

    def _likeliest(self, path: str) -> list[str]:
        """Returns the lists: first those read already, the C library's, and those named like the file."""
        by_length = sorted(self._lists, key=len)
        starts = ("/libc6:", "/" + posixpath.basename(path)[:4])
        alike = [name for start in starts for name in by_length if start in name]
        return list(dict.fromkeys([*self._texts, *alike, *by_length]))

    def _text(self, name: str) -> bytes:
        if name not in self._texts:
            text = self._read(name)
            paths = re.sub(rb"(?m)^\w+  (\./)?", b"/", text) if name.endswith(".md5sums") else text
            self._texts[name] = b"\n%s\n" % paths
        return self._texts[name]

    @cached_property
    def _index(self) -> dict[bytes, str]:
        return {path: name for name in reversed(self._lists) for path in self._text(name).split(b"\n")}

    @cached_property
    def _status(self) -> bytes:
        return b"".join(b"\n\n" + self._read(path) for path in self._statuses)

    def _describe(self, list_name: str) -> PackageFacts:
        name, arch = _package_of(list_name)
        for stanza in re.finditer(rb"\nPackage: %s(?:\n.+)+" % re.escape(os.fsencode(name)), self._status):
            fields = manifests.control_fields(stanza[0])
            if "version" in fields and arch in ("", fields.get("architecture")):
                return manifests.deb(fields)
        raise MalformedInput(f"dpkg's database lists files of {path_name(name)}, but not the package")


def _package_of(list_name: str) -> tuple[str, str]:
    """Returns the name and the architecture, if there is one, in a path such as info/libc6:amd64.list."""
    name, _, arch = posixpath.basename(list_name).rpartition(".")[0].partition(":")
    return name, arch
