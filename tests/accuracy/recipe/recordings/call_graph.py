"""The chains that the workload's source dictates. Each function has one caller."""

from collections import defaultdict
from pathlib import Path

PATHS = Path(__file__).with_name("workload") / "callgraph.txt"


def name_of(frame):
    """The function, without a suffix such as `.cold`. Empty outside the workload."""
    return (frame["sym"] or "").split(".")[0] if (frame["dso"] or "").startswith("/opt/workload/") else ""


class CallGraph:
    def __init__(self, arch):
        text = PATHS.read_text()
        if arch in ("ppc64le", "i686", "mips64el"):  # These make no sibling calls through the PLT.
            text = text.replace("app_tail leaf_tail", "app_tail mid_tail leaf_tail")
        self.seen = defaultdict(set)
        for path in (line.split() for line in text.splitlines() if not line.startswith("#")):
            for index, function in enumerate(path):
                self.seen[function].add(tuple(reversed(path[: index + 1])))
        del self.seen["*"]
        self.static = {function: list(*chains) for function, chains in self.seen.items() if len(chains) == 1}
        self.chains = {
            tuple(f for f in chain if f != "*") for chains in self.seen.values() for chain in chains
        }
        self.roots = {chain[-1] for chain in self.chains}

    def own(self, frames):
        return tuple(name for name in map(name_of, frames) if name in self.seen)

    def compare(self, frames, static, gdb):
        """`short` if the frames reach no root, `exact` if they are the source's, else `differs`."""
        if frames is None:
            return None
        names = self.own(frames)
        if not self.roots & set(names):
            return "short"
        if names not in self.chains or (static and name_of(frames[0]) != static[0]):
            return "differs"
        # Outside the workload (libc, vDSO, PLT) the source does not name the innermost caller; gdb does.
        return "differs" if gdb and self.own(gdb) in self.chains and names != self.own(gdb) else "exact"
