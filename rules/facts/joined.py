"""Joins a binary with what other inputs hold for it. That is the subject of most rules."""

from enum import StrEnum

from unwind_audit.frozen import frozen
from unwind_audit.rules.facts.code import UnitFacts
from unwind_audit.rules.facts.debug import DebugFileFacts, DebugSymlink, DwzLink
from unwind_audit.rules.facts.package import BinaryFacts, PackageFacts


class DebugPlace(StrEnum):
    """Lists where tools look for the debug file of DIR/FILE, whose debuglink is NAME."""

    MIRROR = "/usr/lib/debug/DIR/NAME"
    DOT_DEBUG = "DIR/.debug/NAME"
    BESIDE = "DIR/NAME"
    BUILD_ID = "/usr/lib/debug/.build-id/XX/REST.debug"  # The file itself, not a link.


@frozen
class BuildIdLinks:
    """Describes the entries of the `.build-id` directories for one build-id."""

    to_binary: bool = False  # One of them leads to it.
    to_debug_file: bool = False
    dangling_for_binary: DebugSymlink | None = None  # Set if there are such links, and none leads to it.
    dangling_for_debug_file: DebugSymlink | None = None


_NO_LINKS = BuildIdLinks()


@frozen
class DebugMatch:
    searched: bool = False  # Whether the inputs hold debug files among which this one would be.
    file: DebugFileFacts | None = None  # Proved by build-id or, without one, by the debuglink's CRC.
    package: PackageFacts | None = None  # The one that holds `file`.
    places: frozenset[DebugPlace] = frozenset()  # That `file`, a copy or a link to it is in.
    named: bool = False  # Whether one of those has the debuglink's name.
    links: BuildIdLinks = _NO_LINKS
    stale: DebugFileFacts | None = None  # Without `file`: one that stands in its stead, from another build.
    stale_package: PackageFacts | None = None
    dwz: DebugFileFacts | None = None  # The one that `JoinedBinary.dwz_link` names.
    dwz_package: PackageFacts | None = None
    dwz_searched: bool = False  # Whether the inputs hold the package that would have it.
    dwz_reachable: bool = True  # Whether the path in the link, or a build-id link, leads to `dwz`.
    lost_dwo: str = ""  # A file of split DWARF that the inputs have neither alone nor in a .dwp.
    same_id: str = ""  # The path of a binary that has the same build-id and other code.


@frozen
class LinkedArchive:
    """Names another source package's static library, from which a binary has functions at fault."""

    path: str
    package: str
    source: str
    is_repaired: bool = False  # It keeps the chain now, so the binary has the code of an earlier build.


@frozen
class JoinedBinary:
    facts: BinaryFacts
    package: PackageFacts
    debug: DebugMatch
    archives: tuple[LinkedArchive, ...] = ()  # Only where they account for all the functions at fault.

    @property
    def units(self) -> UnitFacts | None:
        own = self.facts.code.units or self.facts.units
        return own or (self.debug.file.units if self.debug.file else None)

    @property
    def dwz_link(self) -> DwzLink | None:
        return self.debug.file.dwz if self.debug.file else self.facts.debug.dwz
