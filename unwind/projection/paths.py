"""Defines call paths, which keep only the names and weights of a recording, and stores them as JSON."""

import gzip
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from unwind_audit.frozen import frozen
from unwind_audit.unwind.blame.outcome import Obstacle
from unwind_audit.unwind.verdicts.chain import Chain

NO_MODULE = -1


class Role(StrEnum):
    """Says what a frame did to the chain in the recorded build."""

    KEEPS = "keeps"
    LACKS = "lacks"  # It made a call without a record, for want of the flag.
    LEAF = "leaf"  # It left the frame register alone.
    TAKES = "takes"  # A leaf that took the frame register, for want of the flag.
    SUSPECT = "suspect"  # It lost frames, and may be assembly.
    ASSEMBLY = "assembly"  # It lost frames, and no flag changes it.
    SPARED = "spared"  # It escapes the flag of its binary, but lost nothing here.
    INERT = "inert"  # No flag changes it, and it did no harm: a stub, the vDSO, most assembly.
    UNKNOWN = "unknown"


_CALLERS = (Role.KEEPS, Role.LACKS, Role.SPARED)
_PORTED = {
    Role.TAKES: Role.LEAF,
    Role.SPARED: Role.KEEPS,
    Role.SUSPECT: Role.UNKNOWN,
    Role.ASSEMBLY: Role.UNKNOWN,
}


class PathFrame(NamedTuple):
    module: int  # Index into `CallPaths.modules`, or NO_MODULE.
    name: str  # The raw symbol; empty if there is none.
    role: Role


class CallPath(NamedTuple):
    """Holds one distinct stack.

    `frames` are indices into `CallPaths.frames`, innermost first, without start-up frames.
    """

    frames: tuple[int, ...]
    whole: bool  # Its last frame is `main` or the thread function.
    obstacle: Obstacle | None = None  # What spoils it in any build.
    doubt: Obstacle | None = None  # What may.


@frozen
class PathModule:
    path: str  # As it was mapped.
    build_id: str | None = None
    chain: Chain = Chain.UNKNOWN
    low: int = 0  # The lowest and highest of its functions' addresses: it has at least that much code.
    high: int = 0

    @property
    def key(self) -> tuple[str, str]:
        return self.path, self.build_id or ""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


@dataclass(frozen=True)
class CallPaths:
    samples: int
    modules: tuple[PathModule, ...]
    frames: tuple[PathFrame, ...]
    weights: Mapping[CallPath, int]  # The sum of the periods of each path's samples.

    @cached_property
    def total(self) -> int:
        return sum(self.weights.values())

    def in_samples(self, weight: int) -> int:
        return round(weight * self.samples / self.total) if self.total else 0

    @cached_property
    def by_modules(self) -> Counter[frozenset[int]]:
        """Weights by the set of modules that a path passes through."""
        found: Counter[frozenset[int]] = Counter()
        for path, weight in self.weights.items():
            found[frozenset(self.frames[frame].module for frame in path.frames) - {NO_MODULE}] += weight
        return found

    def through(self, modules: Iterable[int]) -> float:
        """Returns the share of the weight whose paths pass through any of these modules."""
        wanted = frozenset(modules)
        return sum(weight for seen, weight in self.by_modules.items() if seen & wanted) / (self.total or 1)


def ported(paths: CallPaths, stops_in_leaves: bool) -> CallPaths:
    """Returns the paths for another architecture, where the same calls are made by other machine code."""
    weights: Counter[CallPath] = Counter()
    for path, weight in paths.weights.items():
        if path.obstacle not in (None, Obstacle.START_UP):
            path = path._replace(obstacle=None, doubt=path.obstacle)
        if stops_in_leaves and path.frames and paths.frames[path.frames[0]].role not in _CALLERS:
            path = path._replace(doubt=path.doubt or Obstacle.LEAF)
        weights[path] += weight
    return CallPaths(
        paths.samples,
        tuple(replace(module, build_id=None, chain=Chain.UNKNOWN) for module in paths.modules),
        tuple(frame._replace(role=_PORTED.get(frame.role, frame.role)) for frame in paths.frames),
        weights,
    )


def merged(parts: Sequence[CallPaths]) -> CallPaths:
    """Returns the parts as one, with only what the paths refer to, in an order that does not depend on how
    the samples were split.
    """
    files: dict[tuple[str, str], PathModule] = {}
    for module in (module for part in parts for module in part.modules):
        known = files.setdefault(module.key, module)
        files[module.key] = replace(known, low=min(known.low, module.low), high=max(known.high, module.high))
    spelt = [_spelt_out(part) for part in parts]
    distinct = sorted({frame for own in spelt for frame in own.values()})
    numbers = {frame: number for number, frame in enumerate(distinct)}
    modules = {
        key: number for number, key in enumerate(sorted({key for key, _, _ in distinct} & files.keys()))
    }
    weights: Counter[CallPath] = Counter()
    for part, own in zip(parts, spelt, strict=True):
        for path, weight in part.weights.items():
            weights[path._replace(frames=tuple(numbers[own[frame]] for frame in path.frames))] += weight
    heaviest = sorted(
        weights, key=lambda p: (-weights[p], p.frames, p.whole, p.obstacle or "", p.doubt or "")
    )
    return CallPaths(
        sum(part.samples for part in parts),
        tuple(files[key] for key in modules),
        tuple(PathFrame(modules.get(key, NO_MODULE), name, role) for key, name, role in distinct),
        {path: weights[path] for path in heaviest},
    )


def _spelt_out(paths: CallPaths) -> dict[int, tuple[tuple[str, str], str, Role]]:
    """Returns the frames in use, each with its module's key in place of a number."""
    keys = {NO_MODULE: ("", "")} | {number: module.key for number, module in enumerate(paths.modules)}
    used = {number: paths.frames[number] for path in paths.weights for number in path.frames}
    return {number: (keys[frame.module], frame.name, frame.role) for number, frame in used.items()}


def dumped(paths: CallPaths) -> bytes:
    document = {
        "samples": paths.samples,
        "modules": [astuple(module) for module in paths.modules],
        "frames": paths.frames,
        "paths": [(weight, *path) for path, weight in paths.weights.items()],
    }
    return gzip.compress(json.dumps(document, separators=(",", ":")).encode(), mtime=0)


def loaded(data: bytes) -> CallPaths:
    document = json.loads(gzip.decompress(data))
    return CallPaths(
        document["samples"],
        tuple(PathModule(path, id, Chain(chain), *span) for path, id, chain, *span in document["modules"]),
        tuple(PathFrame(module, name, Role(role)) for module, name, role in document["frames"]),
        {
            CallPath(tuple(frames), whole, obstacle and Obstacle(obstacle), doubt and Obstacle(doubt)): weight
            for weight, frames, whole, obstacle, doubt in document["paths"]
        },
    )
