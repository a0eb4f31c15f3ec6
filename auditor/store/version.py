"""The scanner version: a digest of the code, so that nobody has to remember to raise a number."""

import hashlib
import os
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec

from unwind_audit import release
from unwind_audit.auditor.store.call_paths import bundled_stems

# Libraries whose answers end up in facts: module, and distribution.
_LIBRARIES = {"demangle": "demangle", "elftools": "pyelftools", "rpmfile": "rpmfile"}


@cache
def scanner_version() -> str:
    libraries = [name for module, project in _LIBRARIES.items() for name in _installed(module, project)]
    return digest_of(
        os.path.dirname(release.__file__), [release.VERSION, *libraries, *sorted(bundled_stems())]
    )


def digest_of(package: str, versions: list[str]) -> str:
    digest = hashlib.sha256(repr(versions).encode())
    for path in sorted(_sources(package)):
        with open(path, "rb") as file:
            digest.update(os.fsencode(path.removeprefix(package)) + b"\0" + file.read() + b"\0")
    return digest.hexdigest()[:16]


def _sources(folder: str) -> Iterator[str]:
    for entry in os.scandir(folder):
        if entry.name.endswith(".py") and entry.is_file():
            yield entry.path
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry.path)


def _installed(module: str, project: str) -> list[str]:
    """`PROJECT-VERSION.dist-info`. Asking importlib.metadata takes as long as auditing a small package."""
    spec = find_spec(module)
    if spec is None or spec.origin is None:
        return []
    site = os.path.dirname(spec.origin)
    site = os.path.dirname(site) if spec.submodule_search_locations else site
    names = os.listdir(site) if os.path.isdir(site) else []
    return sorted(name.removesuffix(".dist-info") for name in names if name.startswith(project + "-"))
