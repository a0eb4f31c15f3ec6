"""Defines the document that `track` makes. As with a Result, fields may be added and none may change."""

from typing import Literal, get_args

from unwind_audit.frozen import frozen
from unwind_audit.reports.model.result import Finding, Problem, Provenance, Run

State = Literal["done", "waiting", "blocked", "needs-work", "waived", "no-option"]
STATES: tuple[State, ...] = get_args(State)

UNREAD = "unread"  # The cause of a `waiting` package whose latest build could not be read.
STATIC_LIBRARY = "static-library"


@frozen(kw_only=True)
class TrackedSource:
    """Says how far one source package has come on one architecture."""

    name: str
    arch: str
    state: State
    cause: str = ""  # Of a package that is not `done`, other than one that only waits for its turn.
    waits_for: tuple[str, ...] = ()  # The source packages whose static libraries it linked.
    version: str = ""
    archives: tuple[str, ...] = ()  # The paths of the static libraries that it linked.
    ships_static_library: bool = False  # One that does not keep the chain yet.
    gain: float = 0  # The percentage of samples that lose frames in it, averaged over the workloads.
    programs: int = 0  # How many programs load its most used library that does not keep the chain.
    # Only a package that is `needs-work` has the rest.
    files: int = 0  # How many of its files are at fault.
    findings: tuple[Finding, ...] = ()  # On the first of those.
    provenance: Provenance | None = None
    policy: str = ""  # That its build was audited under.


@frozen(kw_only=True)
class ProjectedWorkload:
    """Gives the range of a workload's samples that would have sound stacks. It is not a measurement."""

    name: str
    arch: str
    samples: int
    sound_low: int
    sound_high: int


@frozen(kw_only=True)
class Snapshot:
    """Describes the distribution with one more result laid over the earlier ones."""

    date: str
    input: str
    counts: dict[State, int]  # In JSON, each state is a key of the snapshot itself.
    programs: int = 0
    programs_done: int = 0  # Those that load only libraries which were audited and keep the chain.
    workloads: tuple[ProjectedWorkload, ...] = ()


@frozen(kw_only=True)
class Track:
    schema_version: int = 1
    complete: bool
    needs_work: bool
    run: Run
    sources: tuple[TrackedSource, ...] = ()  # By name and architecture.
    order: tuple[str, ...] = ()  # What to rebuild next, first first.
    history: tuple[Snapshot, ...] = ()  # One for each result.
    problems: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()
