"""Keeps what guests need again in a later run: downloaded packages, and the files of each boot.

A run works in a temporary folder of its own, and the cache holds only copies, which are checked when they are
taken. So the cache may be cleared, damaged or read-only at any moment.
"""

import hashlib
import os
import shutil
import threading
import zipfile
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from unwind_audit import cache_folder
from unwind_audit.auditor.inputs.refs import Ref
from unwind_audit.auditor.scan.reading import CopyFolder, keep_copy, nearest
from unwind_audit.auditor.sources.opening import open_ref, with_failover
from unwind_audit.auditor.store.cache_files import trim_cache
from unwind_audit.auditor.system.files import replacing
from unwind_audit.errors import OutputError

_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)


class GuestCache:
    """Stores each entry as the ZIP file of a folder, since that format checks its contents."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._locks: dict[str, threading.Lock] = {}
        self._scratch = CopyFolder()
        Path(self._scratch.path).mkdir(0o700)

    def folder(self, key: str) -> Path:
        """Returns the folder for an entry's files, which lasts as long as this object."""
        return Path(self._scratch.path, key)

    def lock(self, key: str) -> threading.Lock:
        """Returns the lock of an entry, which two guests of one run may share."""
        return self._locks.setdefault(key, threading.Lock())

    def restore(self, key: str) -> bool:
        """Fills the entry's folder from the cache, and tells whether a whole entry was there."""
        if not self._enabled:
            return False
        try:
            with zipfile.ZipFile(_entry(key)) as archive:
                archive.extractall(self.folder(key))
                is_whole = archive.comment == _names(self.folder(key))
        except _DAMAGE:
            is_whole = False
        if is_whole:
            with suppress(OSError):
                os.utime(_entry(key))  # The cache drops first what has not been used for longest.
        else:
            shutil.rmtree(self.folder(key), ignore_errors=True)
        return is_whole

    def store(self, key: str) -> None:
        """Copies the entry's folder into the cache, if that can be written."""
        if not self._enabled:
            return
        with suppress(OSError, OutputError):
            _entry(key).parent.mkdir(0o700, parents=True, exist_ok=True)  # Stack dumps can hold secrets.
            with replacing(_entry(key), 0o600) as file, zipfile.ZipFile(file, "w") as archive:
                archive.comment = _names(self.folder(key))
                for path in self.folder(key).iterdir():
                    archive.write(path, path.name)
        trim_cache()

    def local(self, ref: Ref) -> Ref:
        """Returns the same file on this host, and downloads it unless it is here."""
        if not ref.remote:
            return ref
        if ref.copies:  # It is audited, so other stages may need it too.
            keep_copy(ref)
            return nearest(ref)
        proved = ref.checksum.startswith(("sha256:", "sha512:"))
        identity = ref.checksum if proved else f"{ref.location} {ref.checksum} {ref.revision}"
        key = f"download-{hashlib.sha256(ascii(identity).encode()).hexdigest()}"
        path = self.folder(key) / "file"
        if not path.exists() and not self.restore(key):
            with_failover(lambda: _download(ref, path))
            if ref.checksum or ref.revision:  # Else a later run could not tell whether the file has changed.
                self.store(key)
        return replace(ref, location=str(path), remote=False, mirrors=(), checksum="")


def _entry(key: str) -> Path:
    return cache_folder.directory() / cache_folder.GUESTS / f"{key}.zip"


def _names(folder: Path) -> bytes:
    return os.fsencode(" ".join(sorted(os.listdir(folder))))


def _download(ref: Ref, path: Path) -> None:
    with replacing(path) as copy, open_ref(ref) as file:
        shutil.copyfileobj(file, copy)
