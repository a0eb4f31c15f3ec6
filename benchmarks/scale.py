"""Measures how memory and time grow with a tree, for each command that handles a whole distribution.

Each tree is generated at two sizes, ten times apart. Memory is the peak of the largest process.
"""

import argparse
import filecmp
import os
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import trees
from inputs import made
from run import PRODUCT, Bench, Cost, Run, at_most, under

from support.server import Server

GROWTH = 10
MAX_TIME_RATIO = 12
MAX_KB_A_BINARY = 3
MAX_MB = 600
SHARDS = 2

TREES: dict[str, Callable[[Path, int], None]] = {
    "distribution": trees.write_distribution,
    "packages": trees.write_packages,
    "files": trees.write_files,
    "one-package": trees.write_one_package,
}


def commands(tree: str) -> Iterator[tuple[str, list[str]]]:
    """Each may use what those before it wrote. Only the first scans."""
    yield "audit", [tree, "-o", "result.json", "-o", "report.html"]
    yield "audit again, with a baseline", [tree, "--baseline", "result.json", "--html-dir", "pages"]
    reports = [f"-oreport.{suffix}" for suffix in ("html", "sarif", "csv", "xml", "md")]
    yield "report", ["report", "result.json", *reports]
    yield "diff", ["diff", "result.json", "result.json", "-o", "diff.html"]
    shards = [f"shard-{index}.json.gz" for index in range(1, SHARDS + 1)]
    for index, shard in enumerate(shards, 1):
        yield f"shard {index}/{SHARDS}", [tree, "--shard", f"{index}/{SHARDS}", "-o", shard]
    yield "merge", ["merge", *shards, "-o", "merged.json"]


def measure(tree: str, product: str) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as scratch:
        bench, costs = Bench(Path(scratch), repeat=1), {}
        for name, arguments in commands(tree):
            (costs[name],) = bench.costs(Run([product, *arguments], cold=False))
        if not filecmp.cmp(Path(scratch, "result.json"), Path(scratch, "merged.json"), shallow=False):
            sys.exit(f"the shards of {tree} do not merge into the result of the whole")
    return costs


def generated(work: Path, kind: str, count: int) -> Path:
    """In a process of its own, since each command's peak starts from the size of this one."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(made, work / f"{kind}-{count}", partial(TREES[kind], count=count)).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK", help="a folder for the trees, which are made once")
    parser.add_argument("--binaries", type=int, default=20_000, help="in the larger tree; Fedora has 150000")
    parser.add_argument("--only", action="append", choices=TREES, help="just this tree; repeatable")
    parser.add_argument("--http", action="store_true", help="read the distribution from a server on loopback")
    parser.add_argument("--product", default=PRODUCT, help="the unwind-audit to measure")
    options = parser.parse_args()
    work, counts = options.work.resolve(), (options.binaries // GROWTH, options.binaries)
    work.mkdir(parents=True, exist_ok=True)
    os.environ["no_proxy"] = "127.0.0.1"
    with Server(work) as server:
        server.seen = deque(maxlen=0)
        for kind in options.only or TREES:
            top = server.url if options.http and kind == "distribution" else work
            folders = [generated(work, kind, count) for count in counts]
            few, many = (measure(f"{top}/{folder.name}", options.product) for folder in folders)
            print(f"{kind}: {counts[0]:,} and {counts[1]:,} binaries")
            for name, large in many.items():
                small = few[name]
                growth = (large.peak_mb - small.peak_mb) * 1024 / (counts[1] - counts[0])
                if kind != "one-package":  # A package is in memory as a whole.
                    under(f"{name}, memory for each binary", growth, MAX_KB_A_BINARY, "kB")
                under(f"{name}, memory", large.peak_mb, MAX_MB, "MB")
                at_most(f"{name}, time", large.cpu, small.cpu, MAX_TIME_RATIO)


if __name__ == "__main__":
    main()
