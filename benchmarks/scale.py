"""Measures how memory and time grow with a tree, for each command that handles a whole distribution.

Each tree is generated at two sizes, ten times apart. Memory is the peak of the largest process.
"""

import argparse
import filecmp
import json
import os
import re
import sys
import tempfile
import zlib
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
WEEKS = 10
TRACK_SEED = 1000  # Binaries.

TREES: dict[str, Callable[[Path, int], None]] = {
    "distribution": trees.write_distribution,
    "packages": trees.write_packages,
    "files": trees.write_files,
    "one-package": trees.write_one_package,
}


def commands(tree: str) -> Iterator[tuple[str, list[str]]]:
    """Yields the commands to measure. Each may use what those before it wrote. Only the first scans."""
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


def write_week(path: Path, small: dict, copies: int, week: int) -> None:
    """Writes a result of `copies` renamed copies of a small one, in which `week` tenths have been rebuilt."""

    def rebuilt(package: dict) -> dict:
        number = zlib.crc32(package["source"].encode())
        if number % WEEKS >= week:
            return package
        is_repaired = number // WEEKS % 10  # One in ten will need a person.
        binaries = [each | {"chain": "on"} for each in package["binaries"]]
        return package | {"version": "1.0-2"} | ({"binaries": binaries} if is_repaired else {})

    lists = {
        "packages": list(map(rebuilt, small["packages"])),
        "findings": small["findings"],
        **small["reach"],
    }
    checked = lists.pop("programs_checked")
    frame = small | {name: f"<{name}>" for name in ("packages", "findings")}
    frame["reach"] = {
        "programs_checked": checked * copies,
        "programs": "<programs>",
        "libraries": "<libraries>",
    }
    with path.open("w") as file:
        for index, part in enumerate(
            re.split('"<(packages|findings|programs|libraries)>"', json.dumps(frame))
        ):
            if index % 2:
                items = json.dumps(lists[part])[1:-1]
                for copy in range(copies):
                    file.write(("," if copy else "[") + re.sub(r"source(?=\d)", f"copy{copy}source", items))
            file.write("]" if index % 2 else part)


def measure_track(work: Path, counts: tuple[int, int], product: str) -> None:
    """Measures `track` over ten whole results. They are multiplied from one audit, which saves an hour."""
    tree, costs = generated(work, "distribution", TRACK_SEED), []
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        bench, weeks = Bench(Path(scratch), repeat=1), [f"week{week}.json" for week in range(WEEKS)]
        bench.costs(Run([product, tree, "-o", "small.json"]))
        small = json.loads(Path(scratch, "small.json").read_text())
        for count in counts:
            for week, name in enumerate(weeks):
                write_week(Path(scratch, name), small, max(count // TRACK_SEED, 1), week)
            costs += bench.costs(Run([product, "track", *weeks, "-o", "board.html", "-o", "board.json"]))
    print(f"track: {WEEKS} results of {counts[0]:,} and of {counts[1]:,} binaries")
    under("track, memory", costs[1].peak_mb, MAX_MB, "MB")
    at_most("track, time", costs[1].cpu, costs[0].cpu, MAX_TIME_RATIO)


def generated(work: Path, kind: str, count: int) -> Path:
    """Makes a tree in a process of its own, since each command's peak starts from the size of this one."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(made, work / f"{kind}-{count}", partial(TREES[kind], count=count)).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK", help="a folder for the trees, which are made once")
    parser.add_argument("--binaries", type=int, default=20_000, help="in the larger tree; Fedora has 150000")
    parser.add_argument(
        "--only", action="append", choices=[*TREES, "track"], help="just this tree; repeatable"
    )
    parser.add_argument("--http", action="store_true", help="read the distribution from a server on loopback")
    parser.add_argument("--product", default=PRODUCT, help="the unwind-audit to measure")
    options = parser.parse_args()
    work, counts = options.work.resolve(), (options.binaries // GROWTH, options.binaries)
    work.mkdir(parents=True, exist_ok=True)
    os.environ["no_proxy"] = "127.0.0.1"
    with Server(work) as server:
        server.seen = deque(maxlen=0)
        for kind in options.only or [*TREES, "track"]:
            if kind == "track":
                measure_track(work, counts, options.product)
                continue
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
