"""The options that decide how a recording is read and judged."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class ReplayOptions:
    debuginfod: tuple[str, ...] = ()
    sysroots: tuple[str, ...] = ()
    assume_rebuilt: tuple[str, ...] = ()
    walker: str | None = None
    trust_stack_size: bool = False
    use_cache: bool = True
