"""Defines the options that decide how a recording is read and judged."""

from unwind_audit.frozen import frozen


@frozen(kw_only=True)
class ReplayOptions:
    debuginfod: tuple[str, ...] = ()
    sysroots: tuple[str, ...] = ()
    assume_rebuilt: tuple[str, ...] = ()
    walker: str | None = None
    event: str | None = None
    processes: tuple[str, ...] = ()
    trust_stack_size: bool = False
    search_host: bool = True  # False for a guest's recording: its names must never become paths here.
    details: bool = True  # False where no output shows digests and flame graphs, which are slow to make.
    use_cache: bool = True
    jobs: int | None = None
