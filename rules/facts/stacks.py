"""Defines what a rule knows of a recording."""

from unwind_audit.frozen import frozen


@frozen
class StackFacts:
    samples: int
    sound: int
    inconclusive: int
    measured: bool  # Against a reference walk; otherwise the outcomes are inferred or absent.
    blamed: tuple[str, ...] = ()  # Most samples first.
    other_builds: tuple[str, ...] = ()  # Its modules of which the audited build is another.
