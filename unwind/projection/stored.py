"""Call paths as compressed JSON. They hold names and weights, and no byte of the recorded programs."""

import gzip
import json
from dataclasses import astuple

from unwind_audit.unwind.blame.outcome import Obstacle
from unwind_audit.unwind.projection.paths import CallPath, CallPaths, Frame, PathModule, Role
from unwind_audit.unwind.verdicts.chain import Chain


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
        tuple(Frame(module, name, Role(role)) for module, name, role in document["frames"]),
        {
            CallPath(tuple(frames), whole, obstacle and Obstacle(obstacle), doubt and Obstacle(doubt)): weight
            for weight, frames, whole, obstacle, doubt in document["paths"]
        },
    )
