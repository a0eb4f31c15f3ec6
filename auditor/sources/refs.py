"""References to the files that a run will read."""

from dataclasses import dataclass, field
from enum import StrEnum

from unwind_audit.reports.result import Build, Problem


class Kind(StrEnum):
    RPM = "rpm"
    DEB = "deb"
    TAR = "tar"
    ELF = "elf"
    STATIC_ARCHIVE = "static-archive"
    LINK = "link"  # A symbolic link in an unpacked tree that the debug-file rules care about.
    RECORDING = "recording"


@dataclass(frozen=True, slots=True)
class Ref:
    """One file. The fields after `root` are known only where metadata listed the file."""

    location: str  # A local path, or a URL if `remote`.
    kind: Kind
    root: str = ""  # The directory that was walked to find it.
    remote: bool = False
    mirrors: tuple[str, ...] = ()  # Other URLs of the same file.
    checksum: str = ""  # `ALGORITHM:HEX`
    size: int = 0
    name: str = ""
    arch: str = ""
    version: str = ""
    source: str = ""


@dataclass(frozen=True, slots=True)
class Selection:
    """Which of the packages that a source offers are wanted. Empty means all."""

    arches: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()  # Globs, of the package's or its source package's name.
    all_builds: bool = False


@dataclass(slots=True)
class Listing:
    refs: list[Ref] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    builds: list[Build] = field(default_factory=list)
