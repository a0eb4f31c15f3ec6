"""Groups the inputs' files by build-id: binaries, debug files, and the links to both."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from unwind_audit.auditor.inputs.paths import merged
from unwind_audit.rules.facts.debug import DebugFileFacts, DebugSymlink
from unwind_audit.rules.facts.joined import BuildIdLinks, DebugPlace
from unwind_audit.rules.facts.package import BinaryFacts, PackageFacts

MAX_LINK_DEPTH = 8
DEBUG_PACKAGE = re.compile(r"-(debuginfo|dbgsym)(-|$)")

_DEBUG_ROOT = "/usr/lib/debug"
_LINK_NAME = re.compile(r"/\.build-id/(\w\w)/(\w+)(?:\.\d+)?(?:\.debug)?$")

Build = tuple[str, str, str]


class Held(NamedTuple):
    file: DebugFileFacts
    package: PackageFacts  # Its header alone.


class Installed(NamedTuple):
    """Stands for a binary, by its path and the checksum of its code."""

    path: str
    code_crc: int | None


Member = Installed | Held | DebugSymlink


def build_of(package: PackageFacts) -> Build:
    """Returns a key that the packages of one build share. All loose files count as one build."""
    return (package.source, package.version, package.arch) if package.is_packaged else ("", "", "")


def id_in(link: DebugSymlink) -> str | None:
    name = _LINK_NAME.search(link.path)
    return name[1] + name[2] if name else None


def where(file: BinaryFacts | DebugFileFacts) -> str:
    return merged(file.installed or posixpath.abspath(file.path))


class BuildIdGroup:
    """Answers are worked out once, so that many copies of a binary cost no more than many others."""

    def __init__(self, members: Sequence[Member], aliases: Callable[[str], Iterable[str]]) -> None:
        """Groups `members`. `aliases` gives, for a path, the other symbolic links to it."""
        binaries = [member for member in members if isinstance(member, Installed)]
        self._binary_paths = {binary.path for binary in binaries}
        self._by_code = {each.code_crc: each.path for each in binaries if each.code_crc is not None}
        self._held = [member for member in members if isinstance(member, Held)]
        self._links = [member for member in members if isinstance(member, DebugSymlink)]
        self._file_paths = {where(file) for file, _ in self._held}
        self._debug_paths = self._file_paths.union(*map(aliases, self._file_paths))

    @property
    def has_binary(self) -> bool:
        return bool(self._binary_paths)

    def with_other_code(self, code_crc: int | None) -> str:
        """Returns the path of a binary here whose code has another checksum, or an empty string."""
        others = (path for crc, path in self._by_code.items() if code_crc not in (crc, None))
        return next(others, "")

    def best(self, near: PackageFacts, crc: int | None) -> Held | None:
        """Returns a debug file, and prefers one of the same build and with this CRC."""
        if len(self._held) < 2:
            return self._held[0] if self._held else None
        build = build_of(near)
        keys = ((build, crc), (None, crc), (build, None))
        return next((self._choices[key] for key in keys if key in self._choices), self._held[0])

    @cached_property
    def _choices(self) -> dict[tuple[Build | None, int | None], Held]:
        return {
            key: held
            for held in reversed(self._held)
            for build in [build_of(held.package)]
            for key in ((build, held.file.crc), (None, held.file.crc), (build, None))
        }

    @cached_property
    def names(self) -> set[str]:
        paths = (*self._debug_paths, *(link.path for link in self._links if link.path.endswith(".debug")))
        return {path.rpartition("/")[2] for path in paths}

    @cached_property
    def places(self) -> frozenset[DebugPlace]:
        homes = {path.rpartition("/")[0] for path in self._binary_paths}
        found = set()
        for folder in {path.rpartition("/")[0] for path in self._debug_paths}:
            if folder.startswith(f"{_DEBUG_ROOT}/.build-id/"):
                found.add(DebugPlace.BUILD_ID)
            elif folder.startswith(f"{_DEBUG_ROOT}/") and folder.removeprefix(_DEBUG_ROOT) in homes:
                found.add(DebugPlace.MIRROR)
            elif folder in homes:
                found.add(DebugPlace.BESIDE)
            elif folder.removesuffix("/.debug") in homes:
                found.add(DebugPlace.DOT_DEBUG)
        return frozenset(found)

    @cached_property
    def links(self) -> BuildIdLinks:
        targets = {link.path: link.target for link in self._links}

        def leads(link: DebugSymlink, paths: set[str]) -> bool:
            path = link.target
            for _ in range(MAX_LINK_DEPTH):
                if path not in targets:
                    return merged(path) in paths
                path = targets[path]
            return False

        for_file = [link for link in self._links if link.path.endswith(".debug")]
        for_binary = [link for link in self._links if not link.path.endswith(".debug")]
        to_file = DebugPlace.BUILD_ID in self.places or any(
            leads(link, self._debug_paths) for link in for_file
        )
        to_binary = any(leads(link, self._binary_paths) for link in for_binary)
        return BuildIdLinks(
            to_binary=to_binary,
            to_debug_file=to_file,
            dangling_for_binary=min(for_binary, key=_path) if for_binary and not to_binary else None,
            dangling_for_debug_file=min(for_file, key=_path) if for_file and not to_file else None,
        )


def _path(link: DebugSymlink) -> str:
    return link.path
