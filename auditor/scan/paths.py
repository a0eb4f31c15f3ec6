"""Where a loose file would be installed, if the tree that holds it is a root file system or a part of one."""

import os
from functools import lru_cache

from unwind_audit.text import path_name

TOP_DIRECTORIES = frozenset(("usr", "bin", "sbin", "lib", "lib32", "lib64", "opt", "boot", "etc"))
_DEBUG_ROOT = "/usr/lib/debug/"


def installed_at(location: str, root: str) -> str:
    """`BUILDROOT/usr/bin/ls` is `/usr/bin/ls`. Empty for a file in no such tree.

    `root`, the directory that was walked, may be a root file system, hold several, or lie in one's `usr`.
    """
    path = os.path.abspath(location)
    if _DEBUG_ROOT in path:
        return path_name(path[path.index(_DEBUG_ROOT) :])
    top = _top(os.path.abspath(root) if root else os.path.dirname(path))
    parts = path[len(top) :].strip("/").split("/")
    if "usr" in parts[:-1]:
        parts = parts[0 if parts[0] in TOP_DIRECTORIES else parts.index("usr") :]
    elif parts[0] not in TOP_DIRECTORIES or not _is_root(top):
        return ""
    return path_name("/" + "/".join(parts))


@lru_cache(maxsize=256)
def _top(folder: str) -> str:
    above, found, _ = f"{folder}/".rpartition("/usr/")
    if found and not _is_root(folder):
        return above
    return "" if folder.split("/")[1] in TOP_DIRECTORIES and not _is_root(folder) else folder


@lru_cache(maxsize=256)
def _is_root(folder: str) -> bool:
    return os.path.isdir(f"{folder}/usr")
