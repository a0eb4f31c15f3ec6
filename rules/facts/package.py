"""Holds what a scan keeps of a package and its files."""

import re
from dataclasses import replace
from enum import StrEnum

from unwind_audit.frozen import frozen
from unwind_audit.rules.facts.code import CodeFacts, UnitFacts
from unwind_audit.rules.facts.debug import DebugFileFacts, DebugSymlink, OwnDebugData

SOURCE_ARCH = "src"  # Of a source RPM, which is not audited.
NESTING_MARK = "!"  # Ends the path of an archive in that of its member, as in `/a.whl!/b.so`.

_NO_SECTIONS = OwnDebugData()
_VENDORED = re.compile(
    r"(.*?[^/]\.libs)/"
)  # Where auditwheel puts the libraries that it copies into a wheel.


class PackageKind(StrEnum):
    RPM = "rpm"
    DEB = "deb"
    TAR = "tar"
    FILE = "file"  # A loose file, which stands as a package of its own, named after the file.
    WHEEL = "wheel"
    JAR = "jar"
    CONDA = "conda"
    PACMAN = "pacman"  # Arch Linux's.
    IMAGE = "image"  # A container image, with those of its files that no package owns.


# They are built outside any distribution, and ship no debug files.
LANGUAGE_KINDS = (PackageKind.WHEEL, PackageKind.JAR, PackageKind.CONDA)
# They only hold files, and were not built as one.
CONTAINER_KINDS = (PackageKind.FILE, PackageKind.TAR, PackageKind.IMAGE)


def outermost(path: str) -> str:
    """Returns the path of the file that holds a nested member, or else `path` itself."""
    return path.partition(f"{NESTING_MARK}/")[0]


class BinaryKind(StrEnum):
    PROGRAM = "program"
    LIBRARY = "library"
    STATIC_ARCHIVE = "static-archive"


@frozen
class Owner:
    """Names the package that installed a file, as a database such as dpkg's records it."""

    kind: PackageKind
    name: str
    arch: str
    version: str
    source: str
    builder: str
    optflags: str | None
    top: str  # The root file system, environment or site-packages that has the database.


@frozen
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
    run_path: tuple[str, ...] = ()  # The folders of DT_RUNPATH, or else of DT_RPATH, as they are written.
    nested_in: str = ""  # The path of the wheel, jar or other package that holds it inside this one.
    owner: Owner | None = None


@frozen
class SkippedFile:
    """Names a binary that no process of this system runs, such as firmware."""

    path: str
    reason: str


@frozen
class KernelFacts:
    path: str  # Of the config.
    arch: str
    release: str
    options: dict[str, str]  # Only those that bear on stacks, without `CONFIG_`.


@frozen
class Provenance:
    """Says who built a package, where and when, as its header claims."""

    vendor: str = ""
    build_host: str = ""
    build_time: int | None = None  # Seconds since 1970.
    bug_url: str = ""
    packager: str = ""
    url: str = ""  # The upstream project's.


@frozen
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
    builder: str = ""  # The tool that made a wheel or a conda package, such as `maturin` or `conda-build`.
    former_name: str = (
        ""  # Of the file or archive after which earlier releases named it. Waivers may use that.
    )
    is_installed: bool = False  # It stands for an `Owner`, and the inputs may hold only some of its files.

    @property
    def header(self) -> "PackageFacts":
        """Returns it without its files and what it provides, small enough to store beside each file."""
        return replace(self, provides=(), binaries=(), debug_files=(), links=(), skipped=(), problems=())

    @property
    def is_listed(self) -> bool:
        """Tells whether a report counts it. It leaves out source RPMs, loose debug files and pure jars."""
        if self.kind is PackageKind.FILE:
            return bool(self.binaries or self.kernels)
        if self.kind is PackageKind.JAR:
            return bool(self.binaries or self.skipped or self.problems)
        return self.arch != SOURCE_ARCH

    @property
    def is_packaged(self) -> bool:
        """Tells whether the input is a whole package, as its build made it."""
        return self.kind not in CONTAINER_KINDS and not self.is_installed

    def has_debug_layout(self, binary: BinaryFacts) -> bool:
        """Tells whether a distribution's rules for splitting and placing debug files apply to `binary`."""
        return self.kind not in LANGUAGE_KINDS and not binary.nested_in

    def prebuilt_in(self, binary: BinaryFacts) -> str:
        """Returns the nested archive or the folder of vendored libraries that holds `binary`, if one does."""
        vendored = _VENDORED.match(binary.path) if self.kind is PackageKind.WHEEL else None
        return binary.nested_in or (vendored[1] if vendored else "")

    def owning(self, binary: BinaryFacts) -> "PackageFacts":
        """Returns the package under which one of its binaries is reported. That has the same `input`."""
        if owner := binary.owner:
            return PackageFacts(
                owner.kind,
                owner.name,
                binary.arch if owner.arch == "noarch" else owner.arch,
                owner.version,
                owner.source,
                self.input,
                optflags=owner.optflags,
                root=owner.top if self.kind is PackageKind.FILE else "",
                builder=owner.builder,
                former_name=self.name,
                is_installed=True,
            )
        if self.kind is PackageKind.JAR and binary.arch != self.arch:
            return PackageFacts(self.kind, self.name, binary.arch, self.version, self.source, self.input)
        return self

    def by_owner(self) -> "list[PackageFacts]":
        """Returns the packages under which its files are reported, each with its binaries."""
        if self.kind is not PackageKind.JAR and not any(binary.owner for binary in self.binaries):
            return [self]
        own: list[BinaryFacts] = []
        parts: dict[PackageFacts, list[BinaryFacts]] = {}
        for binary in self.binaries:
            package = self.owning(binary)
            (own if package is self else parts.setdefault(package, [])).append(binary)
        if self.kind is PackageKind.FILE and not own:  # All of one loose file has one owner.
            return [
                replace(part, binaries=tuple(owned), skipped=self.skipped) for part, owned in parts.items()
            ]
        rest = [replace(self, binaries=tuple(own))] if own or self.kernels or self.skipped else []
        return [*rest, *(replace(package, binaries=tuple(owned)) for package, owned in parts.items())]
