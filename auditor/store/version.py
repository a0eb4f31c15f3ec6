"""Computes the scanner version as a digest of the code, so that nobody has to raise a number."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import find_spec

from unwind_audit.auditor.store.call_paths import bundled_stems

# Our own folders, which an editable install keeps apart, and the libraries whose answers end up in facts.
_OURS = [f"unwind_audit{folder}" for folder in ("", ".auditor", ".reports", ".rules", ".unwind")]
_LIBRARIES = ("demangle", "elftools", "rpmfile")


@cache
def scanner_version() -> str:
    """Returns a digest that changes whenever a scan of the same file could give other facts."""
    specs = filter(None, map(find_spec, (*_OURS, *_LIBRARIES)))
    folders = [folder for spec in specs for folder in spec.submodule_search_locations or ()]
    return digest_of(folders, sorted(bundled_stems()))


def digest_of(folders: Iterable[str], names: list[str]) -> str:
    """Returns a digest of `names` and of the Python sources below `folders`, wherever those are installed."""
    digests = {hashlib.sha256(repr(names).encode()).digest()}
    for path in {path for folder in folders for path in _sources(folder)}:
        with open(path, "rb") as file:
            digests.add(hashlib.sha256(file.read()).digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:16]


def _sources(folder: str) -> Iterator[str]:
    for entry in os.scandir(folder):
        if entry.name.endswith(".py") and entry.is_file():
            yield entry.path
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry.path)
