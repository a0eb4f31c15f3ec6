"""Chooses our copy of the kernel's walker for a task's architecture and a kernel release."""

import re
from collections.abc import Callable, Sequence
from functools import cache

from unwind_audit.unwind.architecture import Ability, Architecture, ability, architectures
from unwind_audit.unwind.walks.walker import Walker

Version = tuple[int, int]
_WALKER: Ability[Callable[[Architecture], Sequence[tuple[Version, Walker]]]] = Ability("walker", "variants")


@cache
def _variants(arch: Architecture) -> Sequence[tuple[Version, Walker]]:
    """Returns each variant with the first release that has it, oldest first."""
    variants = ability(arch, _WALKER)
    return variants(arch) if variants else ()


def walkers_of(arch: Architecture) -> list[Walker]:
    """Returns every variant, oldest first.

    It is empty if no kernel can walk this architecture's user stacks.
    """
    return [walker for _, walker in _variants(arch)]


def variant_names() -> list[str]:
    """Returns the names that can override the choice by release."""
    return [w.name for arch in architectures() if len(walkers := walkers_of(arch)) > 1 for w in walkers]


def kernel_version(release: str) -> Version | None:
    match = re.match(r"(\d{1,4})\.(\d{1,4})", release)
    return (int(match[1]), int(match[2])) if match else None


def walker_for(arch: Architecture, release: str = "", variant: str | None = None) -> Walker | None:
    """Returns the walker of that release (the newest if it is unknown), or None if that kernel has none.

    Stable and vendor kernels backport, so a release only suggests the variant: `variant` overrides it.
    """
    for walker in walkers_of(arch):
        if walker.name == variant:
            return walker
    version = kernel_version(release)
    released = [walker for since, walker in _variants(arch) if version is None or since <= version]
    return released[-1] if released else None
