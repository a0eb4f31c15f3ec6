"""Tells where a file would be installed, if its tree is a root file system or a part of one."""

import os
import re
from functools import lru_cache

from unwind_audit.text import path_name

_TOP_DIRECTORIES = frozenset(("usr", "bin", "sbin", "lib", "lib32", "lib64", "opt", "boot", "etc"))
_DEBUG_ROOT = "/usr/lib/debug/"
# The group is the root. Builds happen in /usr/src, so that is no part of it.
_INSIDE_A_ROOT = re.compile(r"(.*)/usr/(?!src/|local/src/)|/(?:s?bin|lib(?:32|64)?|boot)/")
_UNMERGED = re.compile(r"(/usr/lib/debug)?/(?:(?:usr/s|s)?(bin)|(lib(?:32|64|x32)?))/")


def merged(path: str) -> str:
    """Returns one spelling for the paths that a merged /usr makes the same."""
    old = _UNMERGED.match(path)
    return f"{old[1] or ''}/usr/{old[2] or old[3]}/{path[old.end() :]}" if old else path


def real_path(location: str) -> str:
    """Resolves symbolic links, but not a process's root in /proc, which would lead to this host's files."""
    return location if location.startswith("/proc/") else os.path.realpath(location)


def installed_at(location: str, root: str) -> str:
    """Returns `/usr/bin/ls` for `BUILDROOT/usr/bin/ls`, and nothing for a file in no such tree.

    `root`, the directory that was walked, may be a root file system, hold several, or lie in one's `usr`.
    """
    path = os.path.abspath(location)
    top, is_root = _top(os.path.abspath(root) if root else os.path.dirname(path))
    return path_name(below_root(path[len(top) :], is_root))


def root_of(path: str) -> str:
    """Returns the top of the root file system that holds a real path. For this host's, that is empty."""
    root = path
    while root := root.rpartition("/")[0]:
        if path[len(root) :].split("/")[1] in _TOP_DIRECTORIES and os.path.isdir(f"{root}/usr"):
            break
    return root


def below_root(path: str, starts_at_root: bool = True) -> str:
    """Returns `path` without the directories, if any, that lead to the root file system."""
    if starts_at_root and path.split("/", 2)[1] in _TOP_DIRECTORIES:
        return path[max(0, path.find(_DEBUG_ROOT)) :]
    return path[path.index("/usr/") :] if "/usr/" in path else ""


@lru_cache(maxsize=256)
def _top(folder: str) -> tuple[str, bool]:
    """Returns where to start looking for an installed path, and whether that is known to be a root."""
    folder = folder.rstrip("/")
    if _DEBUG_ROOT in f"{folder}/":
        return folder[: f"{folder}/".index(_DEBUG_ROOT)], True
    if os.path.isdir(f"{folder}/usr"):
        return folder, True
    inside = _INSIDE_A_ROOT.match(f"{folder}/")
    return (inside[1] or "", True) if inside else (folder, False)
