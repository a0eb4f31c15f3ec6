"""Facts about a package and its files."""

from dataclasses import dataclass, replace
from enum import StrEnum

from unwind_audit.rules.facts.code import CodeFacts, UnitFacts
from unwind_audit.rules.facts.debug import DebugFileFacts, DebugSymlink, OwnDebugData

SOURCE_ARCH = "src"  # Of a source RPM, which is not audited.
_NO_SECTIONS = OwnDebugData()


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
    installed: str = ""  # `path` in a package; for a loose file, its path below the root of its tree.
    interpreter: str | None = None
    executable: bool = True  # Its mode has an execute bit.
    debug: OwnDebugData = _NO_SECTIONS


@dataclass(frozen=True, slots=True)
class SkippedFile:
    """An ELF file that no process runs, such as firmware."""

    path: str
    reason: str


@dataclass(frozen=True, slots=True)
class KernelFacts:
    path: str  # Of the config.
    arch: str
    release: str
    options: dict[str, str]  # Only those that bear on stacks, without `CONFIG_`.


@dataclass(frozen=True, slots=True)
class Provenance:
    """Who built an RPM, where and when, as its header claims."""

    vendor: str = ""
    build_host: str = ""
    build_time: int | None = None  # Seconds since 1970.
    bug_url: str = ""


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
    links: tuple[DebugSymlink, ...] = ()
    skipped: tuple[SkippedFile, ...] = ()
    root: str = ""  # Of a loose file: the directory that was walked to find it.
    kernels: tuple[KernelFacts, ...] = ()
    problems: tuple[str, ...] = ()  # Members that could not be read; each message names its member.
    provenance: Provenance | None = None
    cleared_by_header: bool = False  # Its header lists nothing that can hold code, so it was not unpacked.

    @property
    def header(self) -> "PackageFacts":
        """Without its files and what it provides: small enough to store beside each file."""
        return replace(self, provides=(), binaries=(), debug_files=(), links=(), skipped=(), problems=())

    @property
    def is_listed(self) -> bool:
        """False for what a report should not count as a package: a source RPM, a loose link or debug file."""
        if self.kind is PackageKind.FILE:
            return bool(self.binaries or self.kernels)
        return self.arch != SOURCE_ARCH

    @property
    def is_packaged(self) -> bool:
        return self.kind in (PackageKind.RPM, PackageKind.DEB)
