"""Keeps a remote package for the rest of a run, where several stages may need its files."""

import hashlib
import os
import shutil
import weakref
from dataclasses import replace
from pathlib import Path

from unwind_audit.auditor.inputs.refs import Ref
from unwind_audit.auditor.sources.opening import open_ref, with_failover
from unwind_audit.auditor.system.files import replacing
from unwind_audit.errors import OutputError, UnreadableInput
from unwind_audit.unwind.elf.spill import MORE_ROOM, temporary_folder


class CopyFolder:
    """A place for `Ref.copies`. It is made for the first copy, and removed with this object."""

    def __init__(self) -> None:
        self.path = os.path.join(temporary_folder(), f"unwind-audit-{os.urandom(16).hex()}")
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def keep_copy(ref: Ref) -> None:
    def fetch(path: Path) -> None:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with replacing(path) as copy, open_ref(ref) as file:
            shutil.copyfileobj(file, copy)

    if ref.copies and not (path := _path(ref)).exists():
        try:
            with_failover(lambda: fetch(path))
        except (OSError, OutputError) as error:
            raise UnreadableInput(f"cannot keep a copy of it: {error}", MORE_ROOM) from error


def nearest(ref: Ref) -> Ref:
    """The copy, if there is one on this machine. It was verified as it came."""
    if ref.copies and (path := _path(ref)).exists():
        return replace(ref, location=str(path), remote=False, checksum="")
    return ref


def _path(ref: Ref) -> Path:
    return Path(ref.copies, hashlib.sha256(os.fsencode(ref.location)).hexdigest())
