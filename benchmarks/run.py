"""Measures the installed unwind-audit beside rpm2cpio and perf, in one run, and prints the ratios.

Needs rpmbuild, rpm2cpio, objcopy, eu-elfcompress, a perf that may record, and about 6 GB in WORK.
Inputs are built once. Times are the best of --repeat runs, in CPU seconds of the whole process tree unless a
row says "wall".
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import inputs
from inputs import MB, made

from unwind_audit.unwind.elf import file as elf

PRODUCT = str(Path(sys.executable).with_name("unwind-audit"))


class Cost(NamedTuple):
    cpu: float
    wall: float
    peak_mb: float  # Of the largest single process.


class Run(NamedTuple):
    command: Sequence[str | Path]
    cold: bool = True  # Whether the cache is emptied first.


def audit_of(tree: Path, *options: str, cold: bool = True) -> Run:
    """As users run it: with the summary and the HTML report."""
    return Run([PRODUCT, tree, *options], cold)


def rpm2cpio_of(tree: Path) -> Run:
    return Run(["sh", "-ec", 'for p; do rpm2cpio "$p"; done', "sh", *sorted(tree.glob("*.rpm"))])


class Bench:
    def __init__(self, work: Path, repeat: int) -> None:
        self.work = work
        self.repeat = repeat
        self.cache = work / "cache"

    def costs(self, *runs: Run) -> list[Cost]:
        """The runs take turns, so that a slow spell of the machine touches them all."""
        rounds = [[self._once(run) for run in runs] for _ in range(self.repeat)]
        return [
            Cost(min(c.cpu for c in costs), min(c.wall for c in costs), max(c.peak_mb for c in costs))
            for costs in zip(*rounds, strict=True)
        ]

    def _once(self, run: Run) -> Cost:
        if run.cold:
            shutil.rmtree(self.cache, ignore_errors=True)
        environment = {**os.environ, "XDG_CACHE_HOME": str(self.cache), "DEBUGINFOD_URLS": ""}
        start = time.perf_counter()
        process = subprocess.Popen(run.command, cwd=self.work, env=environment, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 1):
            sys.exit(f"exit status {process.returncode} from {' '.join(map(str, run.command))}")
        return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024)

    def recording(self, samples: int) -> tuple[Path, int]:
        """A recording of about this many samples, and how many it has."""
        folder = made(
            self.work / f"recording-{samples}", lambda folder: inputs.write_recording(samples, folder)
        )
        done = subprocess.run(
            [PRODUCT, "replay", folder / "perf.data", "--format", "json"], capture_output=True, check=True
        )
        return folder / "perf.data", json.loads(done.stdout)["recordings"][0]["samples"]

    def packages(self, size: int) -> Path:
        def write(folder: Path) -> None:
            chosen = inputs.first(inputs.system_binaries(), size)
            print(f"  {len(chosen)} files, {sum(b.size for b in chosen) / MB:.0f} MB", file=sys.stderr)
            inputs.write_packages(chosen, folder)

        return made(self.work / f"packages-{size // MB}", write)


def row(work: str, figure: str, bar: str, holds: bool, detail: str) -> None:
    print(f"{'ok   ' if holds else 'SHORT'} {work}: {figure} (bar: {bar}). {detail}", flush=True)


def at_most(work: str, ours: float, theirs: float, bar: float, unit: str = "s") -> None:
    ratio = ours / theirs
    row(
        work,
        f"{ratio:.2f} times",
        f"at most {bar:.3g}",
        ratio <= bar,
        f"{ours:.2f} against {theirs:.2f} {unit}",
    )


def faster(work: str, ours: float, theirs: float, bar: float) -> None:
    ratio = theirs / ours
    row(work, f"{ratio:.2f} times as fast", str(bar), ratio >= bar, f"{ours:.2f} against {theirs:.2f} s")


def under(work: str, value: float, bar: float, unit: str) -> None:
    row(work, f"{value:.3g} {unit}", f"{bar} {unit}", value <= bar, "")


def audit(bench: Bench) -> None:
    tree, tenth = bench.packages(800 * MB), bench.packages(80 * MB)
    floor, one, two, small, first, again = bench.costs(
        rpm2cpio_of(tree),
        audit_of(tree, "-j1", "--no-cache"),
        audit_of(tree, "-j2", "--no-cache"),
        audit_of(tenth, "-j1", "--no-cache"),
        audit_of(tree, "-j1"),
        audit_of(tree, "-j1", cold=False),
    )
    at_most("audit 800 MB beside rpm2cpio", one.cpu, floor.cpu, 4)
    faster("two workers beside one, wall", two.wall, one.wall, 1.7)
    faster("cached beside the first run", again.cpu, first.cpu, 5)
    at_most("audit time at 10 times the input", one.cpu, small.cpu, 10)
    at_most("audit memory at 10 times the input", one.peak_mb, small.peak_mb, 10, "MB")


def debuginfo(bench: Bench) -> None:
    def with_dwarf() -> list[inputs.Binary]:
        return [binary for binary in inputs.system_binaries() if binary.dwarf]

    def write(folder: Path) -> None:
        inputs.write_packages(inputs.first(with_dwarf(), 400 * MB), folder, split=True)

    def write_huge(folder: Path) -> None:
        inputs.write_huge_debug_package(max(with_dwarf(), key=lambda binary: binary.size), folder)

    tree = made(bench.work / "debuginfo", write)
    floor, ours = bench.costs(rpm2cpio_of(tree), audit_of(tree, "-j1", "--no-cache"))
    at_most("packages with debuginfo beside rpm2cpio", ours.cpu, floor.cpu, 6)
    (huge,) = bench.costs(audit_of(made(bench.work / "huge", write_huge), "--no-cache"))
    under("a worker on a 1 GB debug file", huge.peak_mb, 400, "MB")


def replay(bench: Bench) -> None:
    (path, samples), (long, many), (short, few) = map(bench.recording, (100_000, 260_000, 24_000))
    perf, perf_short, ours, large, small, two = bench.costs(
        *(Run(["perf", "script", "--no-inline", "-F", "ip", "-i", each]) for each in (path, short)),
        *(Run([PRODUCT, "replay", each, "-j1"]) for each in (path, long, short)),
        Run([PRODUCT, "replay", long, "-j2"]),
    )
    faster(f"replay {few:,} samples beside perf script", small.cpu, perf_short.cpu, 4)
    faster(f"replay {samples:,} samples beside perf script", ours.cpu, perf.cpu, 4)
    faster(f"replay {many:,} samples, two workers beside one, wall", two.wall, large.wall, 1.3)
    under(f"replay a {long.stat().st_size / 1e9:.1f} GB recording", large.peak_mb, 400, "MB")
    at_most(f"replay time at {many / few:.1f} times the input", large.cpu, small.cpu, many / few)
    at_most(
        f"replay memory at {many / few:.1f} times the input", large.peak_mb, small.peak_mb, many / few, "MB"
    )


def start_up(bench: Bench) -> None:
    usage, small = bench.costs(Run([PRODUCT, "--help"]), audit_of(bench.packages(MB) / "part0.rpm"))
    under("--help", usage.cpu, 0.15, "s")
    under("one small RPM", small.cpu, 0.5, "s")


def main() -> None:
    parts: dict[str, Callable[[Bench], None]] = {p.__name__: p for p in (audit, debuginfo, replay, start_up)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK", help="a folder for the inputs")
    parser.add_argument("--only", action="append", choices=parts, help="just this part; repeatable")
    parser.add_argument("--repeat", type=int, default=5)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    compiled = "uncompiled" if elf.__file__.endswith(".py") else "compiled"
    print(f"Python {sys.version.split()[0]}, {compiled}, {os.cpu_count()} CPUs")
    for name in options.only or parts:
        parts[name](Bench(options.work.resolve(), options.repeat))


if __name__ == "__main__":
    main()
