"""Defines the Result, the one versioned document from which every format renders.

Saved results must open in every later release. Add fields only with a default; anything else needs
a new SCHEMA_VERSION and a migration.
"""

from collections.abc import Sequence
from typing import Any, Literal

from unwind_audit.frozen import frozen
from unwind_audit.reports.model.cost import BuiltWith
from unwind_audit.reports.model.projection import JointPlan, Projection
from unwind_audit.reports.model.recording import Recording

SCHEMA_VERSION = 1

Chain = Literal["on", "partial", "off", "unknown", "not-applicable"]
Severity = Literal["error", "warning", "note"]


@frozen(kw_only=True)
class Run:
    version: str = ""  # Of unwind-audit.
    date: str = ""  # ISO 8601, UTC. The day alone, so that equal runs give equal results.
    command: str = ""  # Reproduces the result.
    inputs: tuple[str, ...] = ()
    settings: str = ""  # The settings file that was read, if any.
    filters: tuple[str, ...] = ()  # What it set that can narrow the run, such as `package = zlib*`.


@frozen(kw_only=True)
class Gate:
    """Records the settings that decided `passed`."""

    policy: str = "default"
    description: str = ""
    fail_on: Literal["error", "warning", "never"] = "error"
    baseline: str | None = None
    warnings: tuple[str, ...] = ()  # Settings of the policy that have no effect as they are written.


@frozen(kw_only=True)
class Verdicts:
    """Counts the compiled functions by their verdicts."""

    keeps: int = 0
    skips: int = 0
    breaks: int = 0
    leaf: int = 0
    unknown: int = 0

    @property
    def callers(self) -> int:
        return self.keeps + self.skips + self.breaks


@frozen(kw_only=True)
class Binary:
    path: str
    build_id: str | None
    chain: Chain
    arch: str = ""  # The code's own, which can differ from its package's.
    reason: str = ""  # Why the chain is `unknown` or `not-applicable`.
    functions: Verdicts = Verdicts()
    covered_percent: float | None = None  # Of the code, by unwind tables.
    code_size: int = 0
    table_size: int = 0
    assembly: int = 0  # Functions in assembly that break the chain. `functions` leaves them out.
    signatures: str = ""  # Of a static library's functions, or else of those at fault. `track` reads them.


@frozen(kw_only=True)
class Skipped:
    """Names an ELF file that no profiler walks, such as firmware or BPF. No rule applies to it."""

    path: str
    reason: str


@frozen(kw_only=True)
class Provenance:
    """Says who built a package, where and when, as its header claims. An absent text is empty."""

    vendor: str = ""
    build_host: str = ""
    build_time: int | None = None  # Seconds since 1970.
    bug_url: str = ""
    packager: str = ""
    url: str = ""  # The upstream project's.


@frozen(kw_only=True)
class Package:
    """Describes a package. A loose file counts as one of kind `file`, named after the file."""

    name: str
    arch: str
    binaries: tuple[Binary, ...] = ()
    version: str = ""
    source: str = ""  # The source package's name, or `name` where there is none.
    kind: str = "rpm"
    input: str = ""
    digest: str = ""
    skipped: tuple[Skipped, ...] = ()
    provenance: Provenance | None = None
    built_with: BuiltWith | None = None
    cleared_by_header: bool = False  # Its header lists nothing that can hold code, so it was not unpacked.
    installed_in: str = ""  # "directory" or "archive" if a database there, such as dpkg's, named it.

    @property
    def has_loose_files(self) -> bool:
        """Tells whether the paths of its binaries are as the user gave them, and not as installed."""
        return self.kind == "file" or self.installed_in == "directory"


@frozen(kw_only=True)
class Waiver:
    package: str
    rule: str
    reason: str
    status: Literal["used", "unused", "expired"]
    place: str = ""  # Its file and line.
    arch: str | None = None
    path: str | None = None
    function: str | None = None
    bug: str | None = None
    expires: str | None = None
    findings: int = 0  # How many it matches.
    source: str | None = None  # The source package, where it names one.


@frozen(kw_only=True)
class SourceFile:
    """Names a source file, or a member of a static archive, that has functions at fault."""

    name: str
    functions: int = 0  # How many are at fault.
    options: str = ""  # The compiler's, where DWARF records them.
    cancelled_by: str = ""  # The option among them that cancels the flag.


@frozen(kw_only=True)
class Finding:
    rule: str
    severity: Severity
    package: str
    arch: str
    path: str
    message: str
    waived: bool = False
    fails: bool = False  # It makes the run fail: severe enough, not waived, not in the baseline.
    id: str = ""  # Of the rule, package, architecture and path without versions: survives a rebuild.
    source: str = ""
    cause: str = ""
    fix: str = ""  # A sentence. Each further line is one to paste, in backquotes.
    evidence: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()  # The first of `function_count` that are at fault.
    function_count: int = 0
    extent: float = 0  # From 0 to 100: how much of the binary is at fault.
    waiver: int | None = None  # Index into `Result.waivers`, also of an expired one that matches.
    baseline: Literal["new", "worse", "known"] | None = None
    source_files: tuple[SourceFile, ...] = ()  # Worst first, at most 200. Not for a whole build.


@frozen(kw_only=True)
class Problem:
    """Names an unreadable input, or a filter that selects nothing. Either makes the result incomplete."""

    input: str
    message: str
    hint: str = ""
    package: str = ""  # That the unreadable file is or belongs to. These three are empty if unknown.
    source: str = ""
    arch: str = ""


@frozen(kw_only=True)
class RuleText:
    id: str
    title: str
    explanation: str  # Paragraphs of plain text, with `code` in backquotes.


@frozen(kw_only=True)
class Check:
    """Counts how the binaries of one architecture fared under one rule."""

    rule: str
    arch: str
    severity: Literal["error", "warning", "note", "off"]
    passed: int = 0
    failed: int = 0
    not_checked: int = 0
    flags: str = ""  # Of a chain rule: the compiler options that meet it on this architecture.


@frozen(kw_only=True)
class Unchecked:
    """Counts the binaries that a rule neither passed nor failed, for one reason."""

    rule: str
    arch: str
    reason: str
    count: int
    examples: tuple[str, ...] = ()  # Paths.


@frozen(kw_only=True)
class ProgramReach:
    """Names a program that loads a library which breaks the chain or is not among the inputs."""

    package: str
    arch: str
    path: str
    chain: Chain
    lacking: tuple[str, ...] = ()  # Sonames, directly needed or not.
    absent: tuple[str, ...] = ()


@frozen(kw_only=True)
class LibraryReach:
    soname: str
    arch: str
    programs: int  # How many load it.
    chain: Chain | None = None  # None if it is not among the inputs.
    package: str | None = None
    source: str | None = None


@frozen(kw_only=True)
class Reach:
    programs_checked: int = 0
    programs: Sequence[ProgramReach] = ()
    libraries: tuple[LibraryReach, ...] = ()  # Most programs first.


@frozen(kw_only=True)
class Build:
    """Describes the latest build of a source package in one chroot of a Copr project."""

    package: str
    chroot: str
    state: str  # Copr's word, or `unbuilt`.
    build_id: int | None = None


@frozen(kw_only=True)
class Shard:
    """Marks the result of one part of a run."""

    index: int
    count: int
    state: dict[str, Any]  # What `merge` needs; not for other readers.


@frozen(kw_only=True)
class Result:
    """Holds everything that one run of unwind-audit found."""

    schema_version: int = SCHEMA_VERSION
    passed: bool  # Complete, and no finding fails.
    complete: bool
    run: Run = Run()
    gate: Gate = Gate()
    packages: Sequence[Package] = ()
    findings: Sequence[Finding] = ()
    problems: tuple[Problem, ...] = ()
    recordings: tuple[Recording, ...] = ()
    projections: tuple[Projection, ...] = ()
    joint_plans: tuple[JointPlan, ...] = ()  # For each architecture with several projections.
    illustrations: tuple[Recording, ...] = ()  # Only results of earlier releases hold any.
    rules: tuple[RuleText, ...] = ()
    checks: tuple[Check, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    waivers: tuple[Waiver, ...] = ()
    reach: Reach = Reach()
    builds: tuple[Build, ...] = ()
    shard: Shard | None = None
