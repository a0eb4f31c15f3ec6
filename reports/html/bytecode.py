"""Keeps compiled templates between runs, since compiling them takes longer than a small audit."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket

from unwind_audit import cache_folder
from unwind_audit.release import VERSION


class _Cache(jinja2.FileSystemBytecodeCache):
    """Caches templates so that a full or read-only disk, or a damaged entry, costs only time."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):  # Jinja unpickles, which can raise anything.
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


def private_cache(templates: Path | None = None) -> jinja2.BytecodeCache | None:
    """Returns a cache beside the templates, as Python keeps its own bytecode, or else in the user's cache.

    The first outlasts a CI job's empty home directory.
    """
    beside = templates and not sys.dont_write_bytecode and _cache_in(templates / "__pycache__")
    return beside or _cache_in(cache_folder.directory() / cache_folder.TEMPLATES)


def _cache_in(folder: Path) -> jinja2.BytecodeCache | None:
    """Returns a cache in `folder` only if that is this user's alone, since its entries are run as code."""
    try:
        folder.mkdir(0o700, exist_ok=True)  # Not its parent: a run with --no-cache starts no cache.
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return None
    status = os.fstat(descriptor)
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        os.close(descriptor)
        return None
    # By its descriptor, so that whoever can write to a folder above cannot put another in its place.
    return _Cache(f"/proc/self/fd/{descriptor}", f"{VERSION}-jinja{jinja2.__version__}-%s")
