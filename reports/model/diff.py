"""Defines the document that `diff` makes. As with a Result, fields may be added and none may change."""

from typing import Literal

from unwind_audit.frozen import frozen
from unwind_audit.reports.model.cost import CostForecast
from unwind_audit.reports.model.projection import Projection
from unwind_audit.reports.model.recording import Estimate, Recording
from unwind_audit.reports.model.result import Problem
from unwind_audit.reports.model.track import TrackedSource
from unwind_audit.reports.model.work import MissingDefault, Work

Kind = Literal["regressed", "improved", "unchanged", "added", "removed"]
KINDS: tuple[Kind, ...] = ("regressed", "improved", "unchanged", "added", "removed")


@frozen(kw_only=True)
class Side:
    input: str  # As given to `diff`.
    policy: str
    version: str  # Of unwind-audit.
    complete: bool
    problems: tuple[Problem, ...] = ()
    command: str = ""  # Reproduces its result.
    missing_defaults: tuple[MissingDefault, ...] = ()


@frozen(kw_only=True)
class Detail:
    """Says one thing that happened to one file."""

    path: str
    change: Kind
    message: str


@frozen(kw_only=True)
class Sizes:
    """Holds the sizes in bytes of the binaries that both sides have in different builds."""

    old_code: int = 0
    new_code: int = 0
    old_tables: int = 0
    new_tables: int = 0

    def __add__(self, other: "Sizes") -> "Sizes":
        return Sizes(
            old_code=self.old_code + other.old_code,
            new_code=self.new_code + other.new_code,
            old_tables=self.old_tables + other.old_tables,
            new_tables=self.new_tables + other.new_tables,
        )


@frozen(kw_only=True)
class Change:
    package: str
    arch: str
    change: Kind
    source: str = ""
    old_version: str = ""
    new_version: str = ""
    details: tuple[Detail, ...] = ()
    sizes: Sizes = Sizes()


@frozen(kw_only=True)
class Total:
    arch: str  # `all` for the sum.
    packages: dict[Kind, int]
    old_chains: dict[str, int]  # Binaries, by chain.
    new_chains: dict[str, int]
    sizes: Sizes


@frozen(kw_only=True)
class FlagChange:
    """Names the flags that source packages have gained, or are to gain, on one architecture."""

    arch: str
    flags: str
    kind: str  # Of the packages, such as `rpm`.
    sources: tuple[str, ...]


@frozen(kw_only=True)
class Difference:
    """Names one way in which the sides differ besides the flag."""

    what: str  # Such as "the compiler".
    sources: tuple[str, ...] = ()
    example: str  # The particulars, of the first of `sources`.


@frozen(kw_only=True)
class Timing:
    """Compares one benchmark that was timed on real hardware on both sides."""

    name: str
    change: float  # Percent more time.
    low: float  # The ends of its 95% interval.
    high: float
    old_seconds: float  # The mean.
    new_seconds: float
    old_runs: int
    new_runs: int


@frozen(kw_only=True)
class Effect:
    """Pairs a recording of each side. It is never a regression, since two recordings always differ."""

    arch: str
    old: Recording
    new: Recording
    forecast: Estimate | None = None  # Of `old`'s samples, for those of its culprits that were rebuilt.
    sizes: Sizes = Sizes()  # Of the rebuilt binaries that its stacks pass through.
    cost_forecast: CostForecast | None = None  # From `old` alone, for the packages that were rebuilt.
    differences: tuple[Difference, ...] = ()  # With any, the change in instructions is not the flag's cost.


@frozen(kw_only=True)
class ProjectedEffect:
    """Pairs the projections of one workload that was not measured."""

    arch: str
    old: Projection
    new: Projection


@frozen(kw_only=True)
class Diff:
    schema_version: int = 1
    regressed: bool
    complete: bool
    old: Side
    new: Side
    total: Total
    architectures: tuple[Total, ...] = ()
    changes: tuple[Change, ...] = ()
    effects: tuple[Effect, ...] = ()
    projections: tuple[ProjectedEffect, ...] = ()
    remaining: tuple[Work, ...] = ()  # On the new side, besides its `missing_defaults`.
    sources: tuple[TrackedSource, ...] = ()  # Those that `track` would not call done.
    notes: tuple[str, ...] = ()
    flag_changes: tuple[FlagChange, ...] = ()
    differences: tuple[Difference, ...] = ()  # Of all the rebuilt binaries.
    timings: tuple[Timing, ...] = ()
