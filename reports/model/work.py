"""Describes what is left to do in a tree, as a proposal lists it."""

from unwind_audit.frozen import frozen


@frozen(kw_only=True)
class Work:
    """Sums up the findings of one source package that one fix repairs."""

    source: str
    standing: str
    rule: str
    arches: tuple[str, ...]
    files: int
    path: str  # The worst of the files.
    message: str  # Of that file.
    fix: str


@frozen(kw_only=True)
class Unrepaired:
    source: str
    why: str
    path: str  # One file that shows it.


@frozen(kw_only=True)
class MissingDefault:
    """Says that the distribution's default flags do not keep the chain on one architecture."""

    kind: str  # Of its packages.
    arch: str
    flags: str
    unasked: int  # Source packages.
    asked: int
    findings: int
    unrepaired: tuple[Unrepaired, ...]  # What the flags will not repair; by reason, then by name.
