"""Measures the installed unwind-audit beside rpm2cpio and perf, in one run, and prints the ratios.

Needs rpmbuild, rpm2cpio, objcopy, eu-elfcompress, a perf that may record, and about 6 GB in WORK.
Inputs are built once. Times are the best of --repeat runs, in CPU seconds of the whole process tree unless a
row says "wall". With --against, an earlier commit takes its turn in every run, and the exit status is 1 if
the installed one is more than 10% slower at anything.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import inputs
from inputs import MB, made

from unwind_audit.unwind.elf import file as elf

PRODUCT = str(Path(sys.executable).with_name("unwind-audit"))
REPOSITORY = Path(__file__).resolve().parents[1]
SLOWER = 1.1  # Below this ratio, a difference may be noise.
FEDORA_BYTES = 200e9  # Of RPMs. Fedora's page for mirrors gives this as the size of a release.


class Cost(NamedTuple):
    cpu: float
    wall: float
    peak_mb: float  # Of the largest single process.


class Run(NamedTuple):
    command: Sequence[str | Path]
    cold: bool = True  # Whether the cache is emptied first.


def audit_of(tree: Path, *options: str, cold: bool = True) -> Run:
    """Returns the audit as users run it: with the summary and the HTML report."""
    return Run([PRODUCT, tree, *options], cold)


def rpm2cpio_of(tree: Path) -> Run:
    return Run(["sh", "-ec", 'for p; do rpm2cpio "$p"; done', "sh", *sorted(tree.glob("*.rpm"))])


class Bench:
    """Builds inputs in `work` and times commands. `earlier` is another unwind-audit to compare with."""

    def __init__(self, work: Path, repeat: int, earlier: str = "", debs: Path | None = None) -> None:
        self.work = work
        self.repeat = repeat
        self.earlier = earlier
        self.debs = debs
        self.has_slowed = False

    def costs(self, *runs: Run) -> list[Cost]:
        """Returns the cost of each run. They take turns, so that a slow spell of the machine touches all."""
        ours = [n for n, run in enumerate(runs) if self.earlier and run.command[0] == PRODUCT]
        twins = [Run([self.earlier, *runs[n].command[1:]], runs[n].cold) for n in ours]
        rounds = [[self._once(run) for run in (*runs, *twins)] for _ in range(self.repeat)]
        best = [
            Cost(min(c.cpu for c in costs), min(c.wall for c in costs), max(c.peak_mb for c in costs))
            for costs in zip(*rounds, strict=True)
        ]
        for n, before in zip(ours, best[len(runs) :], strict=True):
            self._compare(runs[n], best[n], before)
        return best[: len(runs)]

    def _compare(self, run: Run, now: Cost, before: Cost) -> None:
        ratio = now.cpu / before.cpu
        self.has_slowed |= ratio > SLOWER
        words = " ".join(str(word).removeprefix(f"{self.work}/") for word in run.command[1:])
        print(
            f"{'SLOW ' if ratio > SLOWER else 'ok   '} {words}{'' if run.cold else ', cached'}: "
            f"{ratio:.2f} times the earlier commit's time. {now.cpu:.2f} against {before.cpu:.2f} s, "
            f"{now.peak_mb:.0f} against {before.peak_mb:.0f} MB",
            flush=True,
        )

    def _once(self, run: Run) -> Cost:
        cache = self.work / ("earlier-cache" if run.command[0] == self.earlier else "cache")
        if run.cold:
            shutil.rmtree(cache, ignore_errors=True)
        environment = {**os.environ, "XDG_CACHE_HOME": str(cache), "DEBUGINFOD_URLS": ""}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        start = time.perf_counter()
        process = subprocess.Popen(run.command, cwd=self.work, env=environment, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 1):
            sys.exit(f"exit status {process.returncode} from {' '.join(map(str, run.command))}")
        return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024)

    def recording(self, samples: int) -> tuple[Path, int]:
        """Returns a recording of about this many samples, and how many it has."""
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


def real(bench: Bench) -> None:
    """Times the packages of --debs, repacked as Fedora ships them: alone, and with their debuginfo."""
    if bench.debs is None:
        print("real packages are not measured without --debs")
        return
    for folder in sorted(path for path in bench.debs.iterdir() if path.is_dir()):
        tree = made(bench.work / f"real-{folder.name}", partial(inputs.repack, sorted(folder.glob("*.deb"))))
        plain = made(bench.work / f"real-{folder.name}-plain", partial(inputs.link_without_debuginfo, tree))
        smallest = min(plain.glob("*.rpm"), key=lambda path: path.stat().st_size)
        floor, ours, whole_floor, whole, start = bench.costs(
            rpm2cpio_of(plain),
            audit_of(plain, "-j1", "--no-cache"),
            rpm2cpio_of(tree),
            audit_of(tree, "-j1", "--no-cache"),
            audit_of(smallest, "-j1", "--no-cache"),
        )
        at_most(f"real {folder.name} packages beside rpm2cpio", ours.cpu, floor.cpu, 4)
        at_most(f"real {folder.name} packages with debuginfo beside rpm2cpio", whole.cpu, whole_floor.cpu, 6)
        size = sum(path.stat().st_size for path in tree.glob("*.rpm"))
        hours = (whole.cpu - start.cpu) * FEDORA_BYTES / size / 3600
        print(
            f"      {size / MB:.0f} MB; less start-up, {FEDORA_BYTES / 1e9:.0f} GB take {hours:.1f} CPU hours"
        )


def replay(bench: Bench) -> None:
    (path, samples), (long, many), (short, few) = map(bench.recording, (100_000, 260_000, 24_000))
    perf, perf_short, ours, large, small, two = bench.costs(
        *(Run(["perf", "script", "--no-inline", "-F", "ip", "-i", each]) for each in (path, short)),
        *(Run([PRODUCT, "replay", each, "-j1"]) for each in (path, long, short)),
        Run([PRODUCT, "replay", long, "-j2"]),
    )
    faster(f"replay {few:,} samples beside perf script", small.cpu, perf_short.cpu, 2)
    faster(f"replay {samples:,} samples beside perf script", ours.cpu, perf.cpu, 2)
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


def installed(commit: str, work: Path) -> str:
    """Returns the command of a compiled install of this commit, which is made once."""
    git = ["git", "-C", str(REPOSITORY)]
    name = subprocess.check_output([*git, "rev-parse", "--short", commit], text=True).strip()
    venv = work / f"commit-{name}"
    if not (venv / "bin/unwind-audit").exists():
        print(f"installing {name} ...", file=sys.stderr)
        subprocess.run([*git, "archive", "--prefix=source/", "-o", f"{venv}.tar.gz", name], check=True)
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        environment = {**os.environ, "UNWIND_AUDIT_COMPILE": "1"}
        subprocess.run([venv / "bin/pip", "install", "-q", f"{venv}.tar.gz"], check=True, env=environment)
    return str(venv / "bin/unwind-audit")


def main() -> None:
    parts: dict[str, Callable[[Bench], None]] = {
        p.__name__: p for p in (audit, debuginfo, real, replay, start_up)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK", help="a folder for the inputs")
    parser.add_argument("--only", action="append", choices=parts, help="just this part; repeatable")
    parser.add_argument("--repeat", type=int, default=5)
    parser.add_argument(
        "--against", metavar="COMMIT", help="an earlier commit, or the command of its install"
    )
    parser.add_argument(
        "--debs", type=Path, metavar="DIR", help="a folder of .deb files for each architecture"
    )
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    compiled = "uncompiled" if elf.__file__.endswith(".py") else "compiled"
    print(f"Python {sys.version.split()[0]}, {compiled}, {os.cpu_count()} CPUs")
    work, earlier = options.work.resolve(), options.against or ""
    if earlier:
        earlier = os.path.abspath(earlier) if os.path.isfile(earlier) else installed(earlier, work)
    bench = Bench(work, options.repeat, earlier, options.debs)
    for name in options.only or parts:
        parts[name](bench)
    sys.exit(int(bench.has_slowed))


if __name__ == "__main__":
    main()
