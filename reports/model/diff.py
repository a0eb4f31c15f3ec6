"""The document that `diff` makes. As with a Result, fields may be added and none may change."""

from dataclasses import dataclass
from typing import Literal

from unwind_audit.reports.model.recording import Outcomes
from unwind_audit.reports.model.result import Problem

Kind = Literal["regressed", "improved", "unchanged", "added", "removed"]
KINDS: tuple[Kind, ...] = ("regressed", "improved", "unchanged", "added", "removed")


@dataclass(frozen=True, slots=True, kw_only=True)
class Side:
    input: str  # As given to `diff`.
    policy: str
    version: str  # Of unwind-audit.
    complete: bool
    problems: tuple[Problem, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Detail:
    """One thing that happened to one file."""

    path: str
    change: Kind
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Sizes:
    """In bytes, of the binaries that both sides have in different builds."""

    old_code: int = 0
    new_code: int = 0
    old_tables: int = 0
    new_tables: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    package: str
    arch: str
    change: Kind
    source: str = ""
    old_version: str = ""
    new_version: str = ""
    details: tuple[Detail, ...] = ()
    sizes: Sizes = Sizes()


@dataclass(frozen=True, slots=True, kw_only=True)
class Total:
    arch: str  # `all` for the sum.
    packages: dict[Kind, int]
    old_chains: dict[str, int]  # Binaries, by chain.
    new_chains: dict[str, int]
    sizes: Sizes


@dataclass(frozen=True, slots=True, kw_only=True)
class Measurement:
    path: str
    basis: str
    samples: int
    outcomes: Outcomes


@dataclass(frozen=True, slots=True, kw_only=True)
class Effect:
    """A recording of each side. It never counts as a regression: two recordings always differ a little."""

    arch: str
    old: Measurement
    new: Measurement


@dataclass(frozen=True, slots=True, kw_only=True)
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
    notes: tuple[str, ...] = ()
