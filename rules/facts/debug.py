"""Facts about debug information: what a binary says of it, and the files and links that hold it."""

from dataclasses import dataclass

from unwind_audit.rules.facts.code import UnitFacts


@dataclass(frozen=True, slots=True)
class DebugLink:
    """`.gnu_debuglink`."""

    name: str
    crc: int


@dataclass(frozen=True, slots=True)
class DwzLink:
    """`.gnu_debugaltlink` or `.debug_sup`: the file to which dwz moved shared DWARF."""

    path: str
    build_id: str


@dataclass(frozen=True, slots=True)
class OwnDebugData:
    """What a binary itself carries."""

    has_dwarf: bool = False
    has_symtab: bool = False
    has_minidebuginfo: bool = False
    minidebuginfo_fault: str = ""  # Why `.gnu_debugdata` is of no use.
    link: DebugLink | None = None
    dwz: DwzLink | None = None
    code_crc: int | None = None  # Tells apart binaries that claim one build-id.


@dataclass(frozen=True, slots=True)
class DebugFileFacts:
    """A separate debug file, or a dwz file."""

    path: str
    build_id: str | None
    units: UnitFacts | None = None  # None without DWARF that can be read.
    has_dwarf: bool = False
    arch: str = ""
    installed: str = ""  # As in `BinaryFacts`.
    crc: int = 0
    dwz: DwzLink | None = None
    is_dwz: bool = False
    has_code: bool = False  # An unstripped copy of a binary, which only its name or place makes a debug file.


@dataclass(frozen=True, slots=True)
class DebugSymlink:
    """A symbolic link in a `.build-id` directory, or to a debug file."""

    path: str  # Installed.
    target: str  # Installed too, and so absolute.
