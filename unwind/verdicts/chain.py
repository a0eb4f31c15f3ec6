"""Derives a binary's chain from the verdicts of its functions."""

from enum import StrEnum

from unwind_audit.frozen import frozen


class Chain(StrEnum):
    ON = "on"
    PARTIAL = "partial"
    OFF = "off"
    UNKNOWN = "unknown"
    NOT_APPLICABLE = "not-applicable"


@frozen
class VerdictCounts:
    """Counts the verdicts of a binary's compiled functions, so that any thresholds apply without the code."""

    keeps: int = 0
    skips: int = 0
    breaks: int = 0
    leaf: int = 0
    unknown: int = 0
    longest_run: int = 0  # Of lacking callers in address order: an unflagged object is contiguous.
    judged_percent: float = 100.0  # Of the code's bytes.
    has_walker: bool = True
    main_crate_lacks: bool = False  # Rust's prebuilt standard library can outnumber a program's own code.
    escaped: int = 0  # Functions at fault that are shown to come from a source file without the flag.
    frames_forced: bool = False  # Those that keep would do so without the flag: through alloca, say.
    unoptimised: bool = False  # The callers that lack were compiled with -O0. Known only if it is `off`.

    @property
    def lacking(self) -> int:
        return self.skips + self.breaks

    @property
    def callers(self) -> int:
        return self.keeps + self.lacking


@frozen
class Thresholds:
    off_below_percent: float = 25  # Of callers that keep.
    partial_run: int = 7
    partial_count: int = 10  # Lacking callers, which must also be `partial_percent` of all callers.
    partial_percent: float = 5
    partial_share_percent: float = 20  # Of callers that lack, however few they are: for tiny binaries.
    judged_percent: float = 50  # With less of the code judged, the binary is never `on`.


def chain_of(tally: VerdictCounts, thresholds: Thresholds) -> Chain:
    if not tally.has_walker:
        return Chain.NOT_APPLICABLE
    if tally.callers and 100 * tally.keeps < thresholds.off_below_percent * tally.callers:
        return Chain.OFF
    many = tally.lacking >= max(thresholds.partial_count, thresholds.partial_percent * tally.callers / 100)
    large_share = (
        tally.lacking > 0 and 100 * tally.lacking >= thresholds.partial_share_percent * tally.callers
    )
    long_run = tally.longest_run >= thresholds.partial_run
    if tally.escaped or tally.main_crate_lacks or many or large_share or long_run:
        return Chain.OFF if tally.frames_forced else Chain.PARTIAL
    if tally.judged_percent < thresholds.judged_percent:
        return Chain.UNKNOWN
    return Chain.ON if tally.callers else Chain.NOT_APPLICABLE
