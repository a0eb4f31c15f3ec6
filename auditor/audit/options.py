"""Holds everything that a run can be told, from the command line or the API."""

from dataclasses import field
from typing import Literal

from unwind_audit.auditor.inputs.refs import Selection
from unwind_audit.auditor.replay.options import ReplayOptions
from unwind_audit.frozen import frozen

FailOn = Literal["error", "warning", "never"]


@frozen(kw_only=True)
class Options(ReplayOptions):
    # What to read.
    selection: Selection = field(default_factory=Selection)
    shard: tuple[int, int] | None = None  # (index from 1, count)
    verify_cfi: bool = False
    # What fails.
    policy: str = "default"
    waivers: tuple[str, ...] = ()
    baseline: str | None = None
    fail_on: FailOn = "error"
    settings: str = ""  # The file that gave some of these options,
    filters: tuple[str, ...] = ()  # and those of its settings that can narrow the run.
    # Recordings.
    samples: tuple[str, ...] = ()
    # What to record in a guest.
    run: tuple[str, ...] = ()  # Shell commands.
    workloads: tuple[str, ...] = ()  # Names, files or "all".
    base: tuple[str, ...] = ()  # Inputs that lend packages, and are not audited.
    kernel: str | None = None
    # How to run. These never change the result.
    scheduler: str | None = None
