"""What guests keep between runs: downloaded packages, and the files of each boot."""

import hashlib
import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from unwind_audit import cache_folder
from unwind_audit.auditor.inputs.refs import Ref
from unwind_audit.auditor.scan.reading import CopyFolder, keep_copy, nearest
from unwind_audit.auditor.sources.opening import open_ref, with_failover
from unwind_audit.auditor.system.files import replacing


class GuestCache:
    """Where the cache is off or cannot be written, a folder stands in that lasts as long as this object."""

    def __init__(self, enabled: bool) -> None:
        self._scratch = CopyFolder()
        self._folder = Path(self._scratch.path)
        self._folder.mkdir(0o700)
        if enabled:
            with suppress(OSError):
                folder = cache_folder.directory() / cache_folder.GUESTS
                folder.mkdir(0o700, parents=True, exist_ok=True)  # Stack dumps can hold secrets.
                if os.access(folder, os.W_OK):
                    self._folder = folder

    def boot_folder(self, digest: str) -> Path:
        return self._folder / "boots" / digest

    def local(self, ref: Ref) -> Ref:
        """The same file on this host, downloaded unless it is here."""
        if not ref.remote:
            return ref
        if ref.copies:  # It is audited, so other stages may need it too.
            keep_copy(ref)
            return nearest(ref)
        path = self._place(ref)
        if not path.exists():
            with_failover(lambda: _download(ref, path))
        return replace(ref, location=str(path), remote=False, mirrors=(), checksum="")

    def _place(self, ref: Ref) -> Path:
        proved = ref.checksum.startswith(("sha256:", "sha512:"))
        identity = ref.checksum if proved else f"{ref.location} {ref.checksum} {ref.revision}"
        folder = self._folder if ref.checksum or ref.revision else Path(self._scratch.path)
        return folder / "downloads" / hashlib.sha256(ascii(identity).encode()).hexdigest()


def _download(ref: Ref, path: Path) -> None:
    with replacing(path) as copy, open_ref(ref) as file:
        shutil.copyfileobj(file, copy)
