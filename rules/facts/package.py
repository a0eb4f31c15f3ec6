"""Facts about a package and its files."""

from dataclasses import dataclass
from enum import StrEnum

from unwind_audit.rules.facts.code import CodeFacts, UnitFacts


class PackageKind(StrEnum):
    RPM = "rpm"
    DEB = "deb"
    TAR = "tar"
    FILE = "file"  # A loose file, which stands as a package of its own, named after the file.


class BinaryKind(StrEnum):
    PROGRAM = "program"
    LIBRARY = "library"
    STATIC_ARCHIVE = "static-archive"


@dataclass(frozen=True, slots=True)
class BinaryFacts:
    path: str  # The installed path of a package member; as given for a loose file.
    kind: BinaryKind
    arch: str
    build_id: str | None
    code: CodeFacts
    units: UnitFacts | None = None  # From DWARF that ships in the binary itself.
    soname: str | None = None
    needed: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class DebugFileFacts:
    path: str
    build_id: str | None
    units: UnitFacts | None = None  # None without DWARF.


@dataclass(frozen=True, slots=True)
class KernelFacts:
    path: str  # Of the config.
    arch: str
    release: str
    options: dict[str, str]  # Only those that bear on stacks, without `CONFIG_`.


@dataclass(frozen=True, slots=True)
class PackageFacts:
    kind: PackageKind
    name: str
    arch: str
    version: str = ""  # [epoch:]version-release
    source: str = ""  # The source package's name.
    input: str = ""  # The path or URL that it was read from.
    digest: str = ""  # `sha256:HEX` of the whole file.
    optflags: str | None = None
    provides: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    binaries: tuple[BinaryFacts, ...] = ()
    debug_files: tuple[DebugFileFacts, ...] = ()
    kernels: tuple[KernelFacts, ...] = ()
    problems: tuple[str, ...] = ()  # Members that could not be read; each message names its member.
