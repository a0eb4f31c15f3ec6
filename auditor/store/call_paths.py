"""Reads the index of the shipped workloads' call paths, which scripts/make_call_paths.py writes.

Every audit reads the index. The paths themselves are read only for a tree that has their programs.
"""

import hashlib
import json
from functools import cache
from pathlib import Path

from unwind_audit.frozen import frozen
from unwind_audit.unwind.projection.module_names import stems_of

FOLDER = Path(__file__).parents[1] / "data" / "call-paths"
INDEX = FOLDER / "index.json"


@frozen(kw_only=True)
class Bundled:
    name: str
    title: str
    digest: str  # Of the workload's set-up and command, as they were recorded.
    recorded_on: dict[str, str]  # The distribution, by architecture.
    modules: list[str]  # The stems of all that its paths pass through, and of their stand-ins.
    main_modules: list[str]  # A tree that has none of these has too little of it to be projected.

    def origin_for(self, arch: str) -> str:
        """Returns the architecture whose paths serve for `arch`: its own, or else the first."""
        return arch if arch in self.recorded_on else next(iter(self.recorded_on))


def digest_of(setup: str, command: str) -> str:
    return hashlib.sha256(f"{setup}\0{command}".encode()).hexdigest()[:16]


def file_of(workload: str, arch: str) -> Path:
    return FOLDER / arch / f"{workload}.json.gz"


@cache
def bundled() -> tuple[Bundled, ...]:
    return tuple(Bundled(**entry) for entry in json.loads(INDEX.read_bytes()))


@cache
def bundled_stems() -> frozenset[str]:
    return frozenset(stem for workload in bundled() for stem in workload.modules)


def is_on_call_paths(path: str, soname: str | None = None) -> bool:
    """Returns whether a projection of the shipped workloads may ask for this binary's verdicts by name."""
    return not bundled_stems().isdisjoint(stems_of(path, soname))
