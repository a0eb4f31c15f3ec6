"""Adds up the periods of the samples by the language runtimes that their stacks pass through."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.walks.runtimes import Runtime, is_real_name, runtime_in
from unwind_audit.unwind.walks.sites import Site

# A bit for each kind of code.
_GENERATED: Final = 1
_NAMED_GENERATED: Final = 2
_CPYTHON: Final = 4
_CGO_CALL: Final = 8


class RuntimeWeights:
    def __init__(self) -> None:
        self.generated: dict[tuple[Runtime, bool], int] = {}  # By runtime, and whether any of it has a name.
        self.in_cpython = 0
        self.under_cgo = 0  # In C that Go has called.

    def add(self, kernel: list[Site], reference: list[Site], period: int) -> None:
        kinds = _kinds_in(kernel) | _kinds_in(reference)
        if kinds & _GENERATED:
            runtimes = [site.runtime for site in kernel + reference if site.runtime is not None]
            key = (runtimes[0], kinds & _NAMED_GENERATED != 0)
            self.generated[key] = self.generated.get(key, 0) + period
        if kinds & _CPYTHON:
            self.in_cpython += period
        if kinds & _CGO_CALL:
            self.under_cgo += period


def _kinds_in(sites: list[Site]) -> int:
    kinds = 0
    for site in sites:
        if site.kinds < 0:
            site.kinds = _kinds_of(site)
        kinds |= site.kinds
    return kinds


def _kinds_of(site: Site) -> int:
    if site.is_generated:
        return _GENERATED | _NAMED_GENERATED if is_real_name(site.name) else _GENERATED
    if not site.is_pc and site.name.startswith("runtime.asmcgocall"):
        return _CGO_CALL
    path = "" if site.mapping is None else site.mapping.path
    return _CPYTHON if runtime_in(path.rpartition("/")[2]) is Runtime.PYTHON else 0
