"""Describes the files that a run will read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from fnmatch import fnmatchcase

from unwind_audit.auditor.inputs.access import Access, without_secrets
from unwind_audit.errors import UnreadableInput
from unwind_audit.frozen import frozen
from unwind_audit.reports.model.result import Build, Problem
from unwind_audit.rules.config.arches import NO_ARCH, canonical_arch
from unwind_audit.text import path_name


def shown(text: str) -> str:
    """Returns a path, a URL or a message that quotes one, fit to store and without passwords or tokens."""
    return path_name(without_secrets(text))


def is_debug_package(name: str) -> bool:
    return "-debuginfo" in name or name.endswith(("-dbgsym", "-dbg", "-debugsource"))


class Kind(StrEnum):
    RPM = "rpm"
    DEB = "deb"
    TAR = "tar"
    WHEEL = "wheel"
    JAR = "jar"
    CONDA = "conda"  # A .conda file. The older form is a tar archive.
    IMAGE = "image"  # A container image, in a directory or a tar archive.
    ELF = "elf"
    STATIC_ARCHIVE = "static-archive"
    LINK = "link"  # A symbolic link in an unpacked tree that the debug-file rules care about.
    KERNEL_CONFIG = "kernel-config"
    RECORDING = "recording"


@frozen
class Ref:
    """Refers to one file. Most fields after `root` are known only where metadata listed the file."""

    location: str  # A local path, or a URL if `remote`.
    kind: Kind
    root: str = ""  # The directory that was walked to find it.
    remote: bool = False
    mirrors: tuple[str, ...] = ()  # Of its repository, if that has several. `location` is on the first.
    checksum: str = ""  # `ALGORITHM:HEX`
    size: int = 0
    name: str = ""
    arch: str = ""
    version: str = ""
    source: str = ""
    build: str = ""  # The source package's file name: all packages of one build share it.
    revision: str = ""  # For a URL without a checksum: what the server says changes with the file.
    built_by: int = 0  # If the package was built after this time, it is not the one that was named.
    inputs: tuple[int, ...] = ()  # Those that gave it, as indices into `Listing.named`.
    copies: str = ""  # Of a remote file: the folder in which this run may keep a copy of it.
    listed_in: "Ref | None" = None  # The primary metadata of its repository, which has its dependencies.
    access: Access | None = None  # How its server is reached, if a `.repo` file says.
    label: str = ""  # What results call it, where `location` does not tell it apart or says nothing.
    image: str = ""  # Which of the images at `location` it is: the digest of that one's config.
    arches: tuple[str, ...] = ()  # Of a jar or an installed archive, those that are wanted. Empty means all.
    is_installed: bool = False  # A wheel or jar is then a file of its system, and no package of its own.

    @property
    def shown(self) -> str:
        """Returns the location as results and messages give it."""
        return shown(self.label or self.location)


@frozen
class Selection:
    """Says which of the packages that a source offers are wanted. An empty field means all."""

    arches: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()  # Globs, of the package's or its source package's name.
    all_builds: bool = False
    debug_repositories: bool = True  # Whether `fedora:` stands for those too.
    with_libraries: bool = False  # Whether the libraries that programs would load are added.

    @property
    def machines(self) -> list[str]:
        """Returns those of `arches` that have repositories, chroots and builders of their own."""
        return [arch for arch in self.arches if canonical_arch(arch) != NO_ARCH]

    def wants_arch(self, arch: str) -> bool:
        return not self.arches or canonical_arch(arch) in map(canonical_arch, self.arches)

    def wants_name(self, *names: str) -> bool:
        return not self.packages or any(fnmatchcase(name, glob) for name in names for glob in self.packages)


@frozen
class NamedInput:
    """Holds an input as the user gave it, and what listing it found."""

    location: str  # As results give it.
    folder: str = ""  # Of a single file on this machine.
    files: int = 0  # To be scanned.
    recordings: int = 0
    is_recording: bool = False
    offered: bool = False  # It has any file of a known kind, wanted or not.
    filtered: bool = False  # `--arch` or `--package` left out some of its packages or binaries.
    failed: bool = False  # Listing it met a problem.


class Problems(list[Problem]):
    """Collects what could not be read, so that one bad input does not stop a run."""

    def complain(self, location: str, message: str, hint: str = "") -> None:
        self.append(Problem(input=shown(location), message=shown(message), hint=shown(hint)))

    @contextmanager
    def noting(self, location: str) -> Iterator[None]:
        """Turns the block's failure to read `location` into a problem, and lets the caller go on."""
        try:
            yield
        except UnreadableInput as error:
            self.complain(location, error.message, error.hint)


@dataclass(slots=True)
class Listing:
    """Holds the files that some inputs give, and what went wrong in finding them."""

    refs: list[Ref] = field(default_factory=list)
    problems: Problems = field(default_factory=Problems)
    builds: list[Build] = field(default_factory=list)
    spare: list[Ref] = field(default_factory=list)  # Debug packages, wanted only if their build is.
    filtered: bool = False  # As in `NamedInput`.
    named: list[NamedInput] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # Settings of an input that have no effect.

    def warn(self, message: str) -> None:
        self.warnings.append(shown(message))

    def extend(self, other: "Listing") -> None:
        self.refs += other.refs
        self.problems += other.problems
        self.builds += other.builds
        self.warnings += other.warnings
        self.spare += other.spare
        self.filtered |= other.filtered
