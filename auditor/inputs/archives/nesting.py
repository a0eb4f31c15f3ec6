"""Opens the wheels, jars, conda and Arch packages inside another archive, and yields their files in turn."""

import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import replace

from unwind_audit.auditor.inputs.archives.formats import nested_kind, open_held
from unwind_audit.auditor.inputs.archives.member import (
    Archive,
    File,
    HardLink,
    Member,
    check_member_count,
    stream_of_blob,
)
from unwind_audit.auditor.inputs.archives.stream import check_expansion
from unwind_audit.auditor.inputs.refs import Kind
from unwind_audit.errors import LimitExceeded, MalformedInput
from unwind_audit.frozen import frozen
from unwind_audit.rules.facts.package import NESTING_MARK, PackageKind
from unwind_audit.unwind.elf.blob import Blob

MAX_DEPTH = 4  # A jar in a war in an ear in an RPM takes three.


@frozen
class DamagedArchive:
    path: str
    error: MalformedInput


def with_nested(members: Iterable[Member], *, packages: bool = False) -> Iterator[Member | DamagedArchive]:
    """Yields `members`, with each nested archive replaced by its files, under paths such as `a.whl!/b.so`.

    With `packages`, RPMs and Debian packages are opened too. Reading the bytes of a nested file may raise,
    but that does not harm the outer archive.
    """
    for member in members:
        if isinstance(member, File) and (kind := nested_kind(member, packages)):
            yield from _Unpacker(member.size).files(member, kind, 1)
        else:
            yield member


class _Unpacker:
    """Holds one nested archive, with all that it nests in turn, to the limits of a single archive."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._count = self._expanded = 0

    def files(self, outer: File, kind: Kind, depth: int) -> Iterator[Member | DamagedArchive]:
        with outer.held() as blob:
            try:
                if depth > MAX_DEPTH:
                    raise LimitExceeded(f"archives are nested deeper than the limit of {MAX_DEPTH}")
                name = posixpath.basename(outer.path)
                if kind is not Kind.TAR or _is_package(blob, name):
                    yield from self._members(open_held(kind, blob, name), outer.path, depth)
                else:
                    yield replace(outer, stream=stream_of_blob(blob))
            except MalformedInput as error:
                if isinstance(error, LimitExceeded) and depth > 1:
                    raise
                yield DamagedArchive(outer.path, error)

    def _members(self, archive: Archive, outer: str, depth: int) -> Iterator[Member | DamagedArchive]:
        prefix = outer + NESTING_MARK
        for member in archive.members:
            self._count += 1
            check_member_count(self._count)
            if isinstance(member, HardLink):
                yield HardLink(prefix + member.path, prefix + member.same_as)
            elif isinstance(member, File):
                self._expanded += member.size
                check_expansion(self._expanded, self._size, "the archive")
                inner = replace(member, path=prefix + member.path, nested_in=outer)
                if kind := nested_kind(inner, packages=False):
                    yield from self.files(inner, kind, depth + 1)
                else:
                    yield inner


def _is_package(blob: Blob, name: str) -> bool:
    """Tells a conda or Arch package from another tar archive, by a manifest that may come anywhere in it."""
    archive = open_held(Kind.TAR, blob, name)
    return any(archive.facts.kind is not PackageKind.TAR for _ in archive.members)
