"""Says what stays of a module's name and place from one version or distribution to the next."""

import re
from collections.abc import Iterable

from unwind_audit.versions import unversioned

_LOADER = re.compile(r"ld(64|-linux[\w-]*|-[\d.]+)?\.so")
_PYTHON_TAG = re.compile(r"\.(cpython-[\w-]+|abi3)(?=\.so$)")
_LIBRARY = re.compile(r"(.+?)\.so(\..*)?")
_GENERATION = re.compile(r"(?:\D|(?<!-)\d)*?(?<![-\d])(\d+)\.\d")
_LIBRARY_DIRECTORY = re.compile(r"(/usr)?(/local)?/lib(32|64)?(/\w+-linux-\w+)?(/glibc-hwcaps/[^/]+)?")
_PROGRAM_DIRECTORY = re.compile(r"(/usr)?(/local)?/s?bin")


def stem(name: str) -> str:
    """Returns a file name or soname without versions. A digit that belongs to the name stays.

    python3.13 -> python                       libpython3.13.so.1.0 -> libpython.so
    libz.so.1.3.1.zlib-ng -> libz.so           libsystemd-shared-257.3-1.fc42.so -> libsystemd-shared.so
    libsqlite3.so.0 -> libsqlite3.so           _json.cpython-313-s390x-linux-gnu.so -> _json.so
    """
    if _LOADER.match(name):
        return "ld.so"
    library = _LIBRARY.fullmatch(_PYTHON_TAG.sub("", name))
    bare = unversioned(library[1] if library else name).rstrip("-") or name
    return f"{bare}.so" if library else bare


def is_library(name: str) -> bool:
    return stem(name).endswith(".so")


def stems_of(path: str, soname: str | None) -> set[str]:
    """Returns the stems under which a binary can be found."""
    return {stem(name) for name in (path.rpartition("/")[2], soname) if name}


def stems_for(names: Iterable[str]) -> set[str]:
    """Returns the stems of all the binaries that may hold the code of modules with these names."""
    own = set(map(stem, names))
    return own | {library_stem(name) for name in own if not is_library(name)}


def library_stem(program: str) -> str:
    """Returns the library into which a distribution may move a program's code, as `libperl.so`
    is for `perl`.
    """
    return f"lib{stem(program)}.so"


def entry_point(name: str) -> str | None:
    """Returns the function of a Python extension that an interpreter exports too, where it has
    that built in.
    """
    return f"PyInit_{name.partition('.')[0]}" if _PYTHON_TAG.search(name) else None


def other_generation(one: str, other: str) -> bool:
    """Returns whether names of one stem differ in their major version, as python2.7 and python3.13 do."""
    first, second = (_GENERATION.match(name.partition(".so")[0]) for name in (one, other))
    return bool(first and second and first[1] != second[1])


def is_public(path: str) -> bool:
    """Returns whether the shell or the loader finds a file at this path by its name alone."""
    folder = path.rpartition("/")[0]
    return bool(_LIBRARY_DIRECTORY.fullmatch(folder) or _PROGRAM_DIRECTORY.fullmatch(folder))


def shared_folders(one: str, other: str) -> int:
    """Returns how many folders the paths have in common, counted upwards from the files."""
    count = 0
    for first, second in zip(one.split("/")[-2::-1], other.split("/")[-2::-1], strict=False):
        if first != second:
            break
        count += 1
    return count
