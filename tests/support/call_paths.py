"""Call paths written out by hand.

call_paths({"/usr/bin/app:main /usr/lib/libz.so.1:deflate": 100}) has 100 samples in deflate, called by main.
A frame is MODULE:FUNCTION or MODULE:FUNCTION:ROLE; the function may be empty. A path that begins with `...`
is cut short.
"""

from unwind_audit.unwind.blame.outcome import Obstacle
from unwind_audit.unwind.projection.paths import CallPath, CallPaths, Frame, PathModule, Role


def call_paths(stacks, *, flagged=False, size=0):
    """`flagged` and `size` hold for every module."""
    modules, frames, weights = {}, {}, {}

    def number(text):
        path, name, *role = text.split(":")
        usual = Role.KEEPS if flagged else Role.LACKS
        frame = Frame(modules.setdefault(path, len(modules)), name, Role(role[0]) if role else usual)
        return frames.setdefault(frame, len(frames))

    for stack, samples in stacks.items():
        numbers = tuple(map(number, reversed(stack.removeprefix("...").split())))
        whole = not stack.startswith("...")
        weights[CallPath(numbers, whole, doubt=None if whole else Obstacle.SHORT_DUMP)] = samples
    recorded = tuple(PathModule(path, "0" * 40, flagged, high=size) for path in modules)
    return CallPaths(sum(stacks.values()), recorded, tuple(frames), weights)
