"""Defines the facts about a binary's code, its unwind tables and how it was compiled.

A whole distribution's facts sit in one process, so they hold counts and capped lists.
"""

import sys
from dataclasses import fields
from enum import StrEnum

from unwind_audit.frozen import frozen
from unwind_audit.rules.facts.cfi import CfiFacts
from unwind_audit.rules.facts.sframe import SframeUse
from unwind_audit.unwind.projection.functions import FunctionGroup
from unwind_audit.unwind.verdicts.chain import VerdictCounts
from unwind_audit.unwind.verdicts.function import Origin, Quirk, Verdict
from unwind_audit.unwind.verdicts.toolchain import Toolchain


@frozen
class Offender:
    start: int
    size: int
    verdict: Verdict
    origin: Origin
    name: str = ""  # Demangled.
    source: str = ""  # The source file, or the member of a static archive.
    origin_reason: str = ""  # What gives it away as assembly, or why it may be.

    @property
    def label(self) -> str:
        return self.name or f"{self.start:#x}"


@frozen
class Offenders:
    """Lists functions with one kind of fault."""

    count: int = 0
    size: int = 0  # Of all of them, in bytes.
    first: tuple[Offender, ...] = ()
    undetermined: int = 0  # How many of them may be assembly.

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(offender.label for offender in self.first)


@frozen
class FaultySource:
    """Describes a source file or archive member with compiled functions that break the chain."""

    source: str  # Empty for the functions whose file is not known.
    lacking: int
    callers: int
    producer: str = ""
    leaves: int = 0  # Those of `CodeFacts.escaped_leaves` that it holds.
    escaped: bool = False  # It is proved to hold code that was compiled without the flag.

    @property
    def functions(self) -> int:
        return self.lacking + self.leaves


class TableHeader(StrEnum):
    """Names the state of .eh_frame_hdr."""

    NOT_NEEDED = "not-needed"  # There is no .eh_frame to index, or the file is yet to be linked.
    USABLE = "usable"
    ABSENT = "absent"
    NO_SEGMENT = "no-segment"  # The section is there, PT_GNU_EH_FRAME is not.
    NO_INDEX = "no-index"  # The linker left out the search table.
    CORRUPT = "corrupt"


@frozen
class UnitGroup:
    """Describes a group of compile units that one compiler made with the same options."""

    producer: str  # DW_AT_producer, less the options that cannot change code.
    count: int
    sources: tuple[str, ...] = ()  # A capped list. It lacks names that only the dwz file holds.
    shared_offset: int | None = None  # Where the dwz file holds the producer, which is then empty here.
    assembly: bool = False
    has_code: bool = True  # False too for the units that LTO compiles further at link time.

    def __post_init__(self) -> None:
        # A distribution has few producers, of some 500 bytes each, and repeats them in every package.
        object.__setattr__(self, "producer", sys.intern(self.producer))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return UnitGroup, tuple(getattr(self, each.name) for each in fields(self))  # Unpickling interns too.


@frozen
class UnitFacts:
    """Holds the facts that the compile units of DWARF record."""

    count: int = 0
    groups: tuple[UnitGroup, ...] = ()  # Without the start-up code that the toolchain links in.
    shared_producers: tuple[tuple[int, str], ...] = ()  # Of a dwz file, with their offsets in .debug_str.
    toolchain_only: bool = False  # There are units, and all of them are that start-up code.
    split: int = 0  # How many are skeletons, whose DWARF is in .dwo files or a .dwp.
    dwo_names: tuple[str, ...] = ()  # The first of those files, as the skeletons name them.


@frozen
class CodeFacts:
    tally: VerdictCounts
    code_size: int = 0
    table_size: int = 0  # Of the unwind tables that are loaded with the code.
    covered_percent: float | None = None  # Of the code, by those tables; None if none needs them.
    reason: str = ""  # Why the chain is `unknown` or `not-applicable`.
    toolchain: Toolchain = Toolchain.C  # That made most of the code.
    lacking: Offenders = Offenders()  # Compiled functions that skip or break.
    assembly: Offenders = Offenders()  # Known assembly that skips or breaks, or takes the frame register.
    gaps: Offenders = Offenders()  # Functions without a table entry, other than the toolchain's.
    quirk: Quirk = Quirk.NONE  # What most of `lacking` have instead of a frame that can be followed.
    culprits: tuple[FaultySource, ...] = ()  # Worst first; a capped list. Empty if no file is known.
    culprit_count: int = 0
    header: TableHeader = TableHeader.NOT_NEEDED
    static: bool = False  # An executable without a dynamic section.
    debug_frame: bool = False  # It, or the debug file that was seen, has CFI in .debug_frame.
    sframe_version: int | None = None  # 0 for a section that is not SFrame at all.
    saw_debug_file: bool = False
    functions: tuple[FunctionGroup, ...] = ()  # With their names. Only where a projection needs them.
    units: UnitFacts | None = None  # Of an archive's members, or of that debug file read with its dwz file.
    leaves: Offenders = Offenders()  # Compiled leaves that take the frame register.
    go_runtime: Offenders = Offenders()  # The leaves of Go's runtime that do.
    inward_size: int = 0  # Of the code without a table entry: what is, or behaves like, assembly.
    has_rust: bool = False  # Whether or not that is its `toolchain`.
    cfi: CfiFacts | None = None  # Only with --verify-cfi.
    escaped_leaves: Offenders = Offenders()  # Of `leaves`, those that alone make their file an escaped one.
    sframe: SframeUse | None = None
    signatures: str = ""  # Of the compiled functions at fault, or of all the functions of a static library.
    comment: str = ""  # The start of .comment, where compilers sign their versions.
