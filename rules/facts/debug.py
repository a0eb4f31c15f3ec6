"""Holds the facts about debug information: what a binary says of it, and the files that have it."""

from unwind_audit.frozen import frozen
from unwind_audit.rules.facts.code import UnitFacts


@frozen
class DebugLink:
    """Holds the contents of `.gnu_debuglink`."""

    name: str
    crc: int


@frozen
class DwzLink:
    """Names the file to which dwz moved shared DWARF, as `.gnu_debugaltlink` or `.debug_sup` does."""

    path: str
    build_id: str


@frozen
class OwnDebugData:
    """Says which debug information a binary itself carries."""

    has_dwarf: bool = False
    has_symtab: bool = False
    has_minidebuginfo: bool = False
    minidebuginfo_fault: str = ""  # Why `.gnu_debugdata` is of no use.
    link: DebugLink | None = None
    dwz: DwzLink | None = None
    code_crc: int | None = None  # Tells apart binaries that claim one build-id.


@frozen
class DebugFileFacts:
    """Describes a separate debug file, a dwz file, or a file of split DWARF."""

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


@frozen
class DebugSymlink:
    """Describes a symbolic link that lies in a `.build-id` directory or leads to a debug file."""

    path: str  # Installed.
    target: str  # Installed too, and so absolute.
