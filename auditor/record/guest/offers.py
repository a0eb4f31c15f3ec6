"""What the inputs give to a guest: packages, root file systems and loose files."""

import os
import posixpath
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from unwind_audit.auditor.inputs.archives.deb import read_control
from unwind_audit.auditor.inputs.archives.member import Empty, File, Member, SymbolicLink, installed_path
from unwind_audit.auditor.inputs.archives.rpm import read_headers
from unwind_audit.auditor.inputs.archives.stream import Stream, chunks_of
from unwind_audit.auditor.inputs.paths import installed_at, merged
from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.auditor.record.guest.relations import (
    Relation,
    Requirement,
    debian_relations,
    in_rpm_order,
    rpm_relations,
)
from unwind_audit.auditor.scan.copies import nearest
from unwind_audit.auditor.scan.dynamic import read_dynamic
from unwind_audit.auditor.scan.reading import archive_of, file_name
from unwind_audit.auditor.sources.opening import open_ref, open_regular
from unwind_audit.text import decode_name, path_name
from unwind_audit.unwind.elf.blob import FileBlob
from unwind_audit.unwind.elf.file import Elf

PACKAGE_KINDS = (Kind.RPM, Kind.DEB)
_BULKY = re.compile(r"/usr/(share/(doc|man|info|locale)|lib/(debug|\.build-id|firmware)|src)/")
_NOT_OF_THE_IMAGE = ("proc", "sys", "dev", "run", "tmp")


@dataclass(slots=True, eq=False)
class Offer:
    """A root file system that is a directory has the kind of one that is a tar archive."""

    ref: Ref
    rank: int  # Its input's place. The lowest wins.
    version: str = ""  # In rpm's order.
    files: str = ""  # Their merged paths, a line each. Of a .deb, only the regular ones.
    provides: list[Relation] = field(default_factory=list)
    requires: list[Requirement] = field(default_factory=list)
    essential: bool = False  # Debian's packages use it without saying so.

    @property
    def name(self) -> str:
        return self.ref.name or self.ref.shown

    @property
    def is_package(self) -> bool:
        return self.ref.kind in PACKAGE_KINDS


def is_bulky(path: str) -> bool:
    """Whether it is of a kind that programs run without, and that would only slow the boot."""
    return bool(_BULKY.match(path))


def is_root(location: str) -> bool:
    return os.path.isdir(os.path.join(location, "usr"))


def roots_and_files(location: str, refs: Sequence[Ref], rank: int) -> list[Offer]:
    """What an input has besides packages. A guest takes each of these whole."""
    inside = os.path.join(os.path.abspath(location), "")
    roots = [inside.rstrip("/") or "/"] if is_root(location) else []
    files = [ref for ref in refs if ref.kind is Kind.TAR]
    for ref in refs:
        if ref.kind is Kind.ELF and not any(os.path.abspath(ref.location).startswith(f"{r}/") for r in roots):
            installed = installed_at(ref.location, ref.root)
            root = os.path.abspath(ref.location).removesuffix(installed)
            if installed and root.startswith(inside):
                roots.append(root)
            elif not ref.location.endswith(".debug"):
                files.append(ref)
    return [Offer(ref, rank) for ref in [*(Ref(root, Kind.TAR, root) for root in roots), *files]]


class _Enough(Exception):
    """Leaves a download before its end."""


def described(ref: Ref, rank: int) -> Offer:
    """A package, as its header describes it."""
    with suppress(_Enough), open_ref(nearest(ref)) as file:
        package = (_rpm if ref.kind is Kind.RPM else _deb)(Stream(chunks_of(file, 1 << 14)), ref, rank)
        raise _Enough
    return package


def _rpm(stream: Stream, ref: Ref, rank: int) -> Offer:
    *_, header = read_headers(stream)
    folders = dict(enumerate(header.strings("dirnames")))
    names = zip(header.numbers("dirindexes"), header.strings("basenames"), strict=False)
    return Offer(
        replace(ref, name=header.text("name")),
        rank,
        f"{header.number('epoch') or 0}:{header.text('version')}-{header.text('release')}",
        _lines([folders.get(index, b"") + name for index, name in names]),
        rpm_relations(header, "provides", "provideflags", "provideversion"),
        [(relation,) for relation in rpm_relations(header, "requirename", "requireflags", "requireversion")],
    )


def _deb(stream: Stream, ref: Ref, rank: int) -> Offer:
    fields, md5sums = read_control(stream)
    return Offer(
        replace(ref, name=fields.get("package", "")),
        rank,
        in_rpm_order(fields.get("version", "")),
        _lines([line[34:] for line in md5sums.splitlines()]),
        [relation for group in debian_relations(fields.get("provides", "")) for relation in group],
        debian_relations(f"{fields.get('pre-depends', '')},{fields.get('depends', '')}"),
        fields.get("essential") == "yes",
    )


def _lines(names: Sequence[bytes]) -> str:
    paths = (merged(installed_path(name)) for name in names)
    return "\n".join(path for path in paths if not is_bulky(path))


def members(ref: Ref) -> Iterator[Member]:
    """Of any package that is on this host, each under the path that it has in the guest."""
    if ref.kind is Kind.ELF:
        yield from _loose(ref)
    elif os.path.isdir(ref.location):
        yield from _directory(ref.location, "")
    else:
        with archive_of(ref) as archive:
            yield from archive.members


def _loose(ref: Ref) -> Iterator[Member]:
    with open_regular(ref.location) as file:
        blob = FileBlob(file)
        dynamic = read_dynamic(Elf(blob))
        folder = "/usr/local/bin" if dynamic.is_program else "/usr/local/lib"
        path = installed_at(ref.location, ref.root) or f"{folder}/{file_name(ref)}"
        yield File(path, 0o755, blob.size, Stream(chunks_of(file)))
    if dynamic.soname and dynamic.soname != file_name(ref):
        yield SymbolicLink(f"{posixpath.dirname(path)}/{posixpath.basename(dynamic.soname)}", path)


def _directory(folder: str, inside: str) -> Iterator[Member]:
    """Links are copied and never followed, so nothing outside `folder` gets in."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path, status = f"{inside}/{path_name(entry.name)}", entry.stat(follow_symlinks=False)
        if path[1:] in _NOT_OF_THE_IMAGE or is_bulky(path):
            continue
        if stat.S_ISLNK(status.st_mode):
            yield SymbolicLink(path, decode_name(os.fsencode(os.readlink(entry.path))))
        elif stat.S_ISDIR(status.st_mode):
            yield Empty(path, status.st_mode, is_directory=True)
            if os.access(entry.path, os.R_OK | os.X_OK):
                yield from _directory(entry.path, path)
        elif stat.S_ISREG(status.st_mode) and os.access(entry.path, os.R_OK):  # /etc/shadow need not be.
            with open_regular(entry.path) as file:
                yield File(path, status.st_mode, status.st_size, Stream(chunks_of(file)))
