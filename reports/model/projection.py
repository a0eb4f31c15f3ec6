"""Defines the part of a Result that carries call paths of other builds over to the audited ones.

Nothing here is measured, and nothing here decides whether a run passes.
"""

from dataclasses import field

from unwind_audit.frozen import frozen
from unwind_audit.reports.model.recording import Blame, Estimate, Flames, Share


@frozen(kw_only=True)
class MatchedModule:
    """Pairs a module of the call paths with one audited binary that stands for it."""

    name: str
    path: str
    package: str
    same_build: bool = False


@frozen(kw_only=True)
class Projection:
    """Says how many samples of a workload or a recording would be sound on the audited builds."""

    name: str  # The workload's, or the recording's path.
    arch: str
    samples: int
    sound_low: int  # Both ends include the sampling error, as do those of `plan`.
    sound_high: int
    blame: tuple[Blame, ...] = ()  # Most samples first.
    plan: tuple[Estimate, ...] = ()  # Each step's `rebuild` includes the earlier ones.
    absent: tuple[str, ...] = ()  # Modules that the tree lacks, most samples first. They widen the range.
    bundled: bool = False  # The call paths are those of a shipped workload, not of the user's recording.
    title: str = ""  # What the workload runs, such as "journalctl --verify".
    recorded_on: str = ""  # Where bundled call paths come from, such as "Debian 12 (s390x)".
    uncertain: tuple[Share, ...] = ()  # Why samples count towards `sound_high` only.
    unsound: tuple[Share, ...] = ()  # What spoils samples whatever is rebuilt.
    modules: tuple[MatchedModule, ...] = ()
    flames: Flames = field(default_factory=Flames)  # `kernel` is the chain to expect of `reference`.


@frozen(kw_only=True)
class SoundRange:
    """Holds the fewest and the most sound samples of one projection."""

    sound_low: int
    sound_high: int


@frozen(kw_only=True)
class JointStep:
    rebuild: tuple[str, ...]  # Includes the earlier steps'.
    sound: tuple[SoundRange, ...]  # For each of `JointPlan.projections`.


@frozen(kw_only=True)
class JointPlan:
    """Holds one order of rebuilds for all projections of an architecture, each of which weighs the same."""

    arch: str
    projections: tuple[str, ...]  # Their names.
    steps: tuple[JointStep, ...] = ()
