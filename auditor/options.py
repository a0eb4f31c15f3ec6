"""Everything that a run can be told, from the command line or the API."""

from dataclasses import dataclass, field
from typing import Literal

from unwind_audit.auditor.sources.refs import Selection

FailOn = Literal["error", "warning", "never"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    # What to read.
    selection: Selection = field(default_factory=Selection)
    debuginfod: tuple[str, ...] = ()
    shard: tuple[int, int] | None = None  # (index from 1, count)
    # What fails.
    policy: str = "default"
    waivers: tuple[str, ...] = ()
    baseline: str | None = None
    fail_on: FailOn = "error"
    # Recordings.
    samples: tuple[str, ...] = ()
    sysroots: tuple[str, ...] = ()
    assume_rebuilt: tuple[str, ...] = ()
    walker: str | None = None
    trust_stack_size: bool = False
    # How to run. These never change the result.
    jobs: int | None = None
    use_cache: bool = True
    scheduler: str | None = None
