"""Describes what a guest is made of: packages with their dependencies, root file systems, loose files."""

import os
import posixpath
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from unwind_audit.auditor.inputs.archives.deb import read_control
from unwind_audit.auditor.inputs.archives.member import Empty, File, Member, SymbolicLink, installed_path
from unwind_audit.auditor.inputs.archives.rpm import read_headers
from unwind_audit.auditor.inputs.archives.rpm_header import GHOST, Header
from unwind_audit.auditor.inputs.archives.stream import Stream, chunks_of
from unwind_audit.auditor.inputs.dynamic import read_dynamic
from unwind_audit.auditor.inputs.paths import installed_at, merged
from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.auditor.scan.reading import archive_of, file_name, nearest
from unwind_audit.auditor.sources.choice import version_order
from unwind_audit.auditor.sources.opening import open_ref, open_regular
from unwind_audit.frozen import frozen
from unwind_audit.text import decode_name, path_name
from unwind_audit.unwind.elf.blob import FileBlob
from unwind_audit.unwind.elf.file import Elf

_DEBIAN = re.compile(r"([\w.+-]+)(?::\w+)?\s*(?:\(\s*([<=>]+)\s*([^\s)]+))?")
_RPM_FLAGS = {"<": 2, ">": 4, "=": 8}


@frozen
class Relation:
    text: str  # As a message gives it.
    name: str  # Or the whole of a rich dependency, in its brackets.
    operator: str = ""  # Made of <, > and =.
    version: str = ""


Requirement = tuple[Relation, ...]  # Any one will do.


def rpm_relations(header: Header, names: str, flags: str, versions: str) -> list[Relation]:
    """Returns one kind of relation from an RPM's header. The arguments name its three tags."""
    relations = []
    bits, texts = iter(header.numbers(flags)), map(decode_name, header.strings(versions))
    for name in map(decode_name, header.strings(names)):
        flag, version = next(bits, 0), next(texts, "")
        operator = "".join(sign for sign, bit in _RPM_FLAGS.items() if flag & bit)
        if not name.startswith("rpmlib("):
            relations.append(Relation(f"{name} {operator} {version}".strip(), name, operator, version))
    return relations


def _debian_relations(field: str) -> list[Requirement]:
    groups = ([_DEBIAN.search(part) for part in group.split("|")] for group in field.split(","))
    return [tuple(_debian_relation(match) for match in group if match) for group in groups if any(group)]


def _debian_relation(match: re.Match[str]) -> Relation:
    name, operator, version = match.groups()
    if not operator:
        return Relation(name, name)
    return Relation(f"{name} ({operator} {version})", name, operator, version)


PACKAGE_KINDS = (Kind.RPM, Kind.DEB)
_BULKY = re.compile(r"/usr/(share/(doc|man|info|locale)|lib/(debug|\.build-id|firmware)|src)/")
_NOT_OF_THE_IMAGE = ("proc", "sys", "dev", "run", "tmp")


@dataclass(slots=True, eq=False)
class GuestPackage:
    """Describes a package, a loose file or a root file system, which has the kind of a tar archive."""

    ref: Ref
    rank: int  # Its input's place. The lowest wins.
    version: str = ""
    files: str = ""  # Their merged paths, a line each. Of a .deb, only the regular ones.
    provides: list[Relation] = field(default_factory=list)
    requires: list[Requirement] = field(default_factory=list)
    # Weak dependencies are not installed, but they choose among several providers.
    preferred: list[Relation] = field(default_factory=list)
    conflicts: list[Relation] = field(default_factory=list)
    obsoletes: list[Relation] = field(default_factory=list)
    essential: bool = False  # Debian's packages use it without saying so.

    @property
    def name(self) -> str:
        return self.ref.name or self.ref.shown

    @property
    def newness(self) -> tuple[Kind, Any]:
        """Returns a key that sorts the packages of one format from old to new."""
        return version_order(self.ref.kind, self.version)

    @property
    def is_package(self) -> bool:
        return self.ref.kind in PACKAGE_KINDS


def is_bulky(path: str) -> bool:
    """Returns whether programs run without such a file, which would then only slow the boot."""
    return bool(_BULKY.match(path))


def is_root(location: str) -> bool:
    return os.path.isdir(os.path.join(location, "usr"))


def roots_and_files(location: str, refs: Sequence[Ref], rank: int) -> list[GuestPackage]:
    """Returns what an input has besides packages. A guest takes each of these whole."""
    inside = os.path.join(os.path.abspath(location), "")
    roots = [inside.rstrip("/") or "/"] if is_root(location) else []
    files = [ref for ref in refs if ref.kind in (Kind.TAR, Kind.IMAGE)]
    for ref in refs:
        if ref.kind is Kind.ELF and not any(os.path.abspath(ref.location).startswith(f"{r}/") for r in roots):
            installed = installed_at(ref.location, ref.root)
            root = os.path.abspath(ref.location).removesuffix(installed)
            if installed and root.startswith(inside):
                roots.append(root)
            elif not ref.location.endswith(".debug"):
                files.append(ref)
    return [GuestPackage(ref, rank) for ref in [*(Ref(root, Kind.TAR, root) for root in roots), *files]]


class _Enough(Exception):
    """Leaves a download before its end."""


def described(ref: Ref, rank: int) -> GuestPackage:
    """Returns a package as its header describes it."""
    with suppress(_Enough), open_ref(nearest(ref)) as file:
        package = (_rpm if ref.kind is Kind.RPM else _deb)(Stream(chunks_of(file, 1 << 14)), ref, rank)
        raise _Enough
    return package


def _rpm(stream: Stream, ref: Ref, rank: int) -> GuestPackage:
    *_, header = read_headers(stream)
    return GuestPackage(
        replace(ref, name=header.text("name")),
        rank,
        f"{header.number('epoch') or 0}:{header.text('version')}-{header.text('release')}",
        _lines(_file_names(header)),
        rpm_relations(header, "provides", "provideflags", "provideversion"),
        [(relation,) for relation in rpm_relations(header, "requirename", "requireflags", "requireversion")],
        preferred=rpm_relations(header, "recommendname", "recommendflags", "recommendversion")
        + rpm_relations(header, "suggestname", "suggestflags", "suggestversion"),
        conflicts=rpm_relations(header, "conflictname", "conflictflags", "conflictversion"),
        obsoletes=rpm_relations(header, "obsoletes", "obsoleteflags", "obsoleteversion"),
    )


def _file_names(header: Header) -> list[bytes]:
    folders = dict(enumerate(header.strings("dirnames")))
    names = zip(header.numbers("dirindexes"), header.strings("basenames"), strict=False)
    return [folders.get(index, b"") + name for index, name in names]


def _ghost_links(ref: Ref) -> list[SymbolicLink]:
    """Returns the links that an RPM lists and leaves to its install script, such as Fedora's /usr/sbin."""
    with open_ref(ref) as file:
        *_, header = read_headers(Stream(chunks_of(file, 1 << 14)))
    files = zip(_file_names(header), header.numbers("fileflags"), header.strings("filelinktos"), strict=False)
    return [
        SymbolicLink(installed_path(name), decode_name(target))
        for name, flags, target in files
        if flags & GHOST and target
    ]


def _deb(stream: Stream, ref: Ref, rank: int) -> GuestPackage:
    fields, md5sums = read_control(stream)
    package = GuestPackage(replace(ref, name=fields.get("package", "")), rank, fields.get("version", ""))
    package.files = _lines([line[34:] for line in md5sums.splitlines()])
    add_provides(package, fields)
    package.requires = debian_requirements(fields)
    return package


def add_provides(package: GuestPackage, fields: Mapping[str, str]) -> None:
    """Notes what a .deb offers to others, from its control fields by their names in lower case."""
    package.provides = [each for group in _debian_relations(fields.get("provides", "")) for each in group]
    package.essential = fields.get("essential") == "yes"


def debian_requirements(fields: Mapping[str, str]) -> list[Requirement]:
    return _debian_relations(f"{fields.get('pre-depends', '')},{fields.get('depends', '')}")


def _lines(names: Sequence[bytes]) -> str:
    paths = (merged(installed_path(name)) for name in names)
    return "\n".join(path for path in paths if not is_bulky(path))


def members(ref: Ref) -> Iterator[Member]:
    """Yields the files of a package that is on this host, each under its path in the guest."""
    if ref.kind is Kind.ELF:
        yield from _loose(ref)
    elif os.path.isdir(ref.location) and ref.kind is not Kind.IMAGE:
        yield from _directory(ref.location, "")
    else:
        with archive_of(ref) as archive:
            yield from archive.members
        if ref.kind is Kind.RPM:
            yield from _ghost_links(ref)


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
    """Yields the files below `folder`. Links are copied and not followed, so nothing outside gets in."""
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
