"""Defines the parts of a Result that forecast the flag's cost, and show whether anything else changed."""

from unwind_audit.frozen import frozen


@frozen(kw_only=True)
class FrameSamples:
    """Counts the samples in which code of one source package was making a frame without storing the chain."""

    source: str
    certain: int = 0
    doubtful: int = 0  # The code may be assembly, or may store the chain already.


@frozen(kw_only=True)
class CostForecast:
    """Gives the percent of a workload's `instructions` that the flag would add, with the sampling error."""

    low: float
    high: float
    samples: int = 0  # All that were taken for this forecast, in user and kernel mode.
    percent_per_sample: float = 0  # What each of the samples in `sources` adds to the cost.
    sources: tuple[FrameSamples, ...] = ()  # With them, `diff` forecasts the packages that were rebuilt.


@frozen(kw_only=True)
class BuiltWith:
    """Holds what a package's binaries and header record of their build. Each part may be empty."""

    compilers: tuple[str, ...] = ()  # Such as "GCC 15.2.1".
    options: str = ""  # Those of its compile units that can change code, sorted.
    optflags: str = ""  # The same, of the OPTFLAGS in an RPM's header.
