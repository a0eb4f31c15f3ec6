"""Finds the packages that break profilers' stacks.

The names in `__all__` are the whole public API; every submodule is private. See docs/api.md.
"""

from typing import TYPE_CHECKING, Any

from unwind_audit.errors import Error
from unwind_audit.release import VERSION

if TYPE_CHECKING:
    from unwind_audit.api import Result, audit, load_result, render

__all__ = ["Error", "Result", "audit", "load_result", "render"]
__version__ = VERSION


def __getattr__(name: str) -> Any:
    # On first use, because the command line imports this package too, and `--help` needs none of it.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from unwind_audit import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
