"""Audits a generated tree and one ten times as large, and prints how time and memory grew.

usage: python benchmarks/scale.py [--packages 7000] [--folder DIR] [--http]
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.repos import library, write_repodata
from support.rpmwriter import write_rpm
from support.server import Server

GROWTH = 10
MAX_RATIO = 12
MAX_PARENT_MB = 1000

# The audit, with the default report and a saved result. It then says what it used, apart from its workers.
# VmHWM, since ru_maxrss is inherited from the process that started it.
AUDIT = """
import json, os, re, sys
from unwind_audit.auditor.cli.entry import run
status = run(sys.argv[1:])
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
times = os.times()
print(json.dumps({"status": status, "peak": peak, "parent": sum(times[:2]), "cpu": sum(times[:4])}))
"""


def generate(folder: Path, count: int) -> None:
    """Each package has a library of its own build-id; every second one lacks frame pointers."""
    if (folder / "repodata").exists():
        return
    seed = hashlib.sha1(b"seed").digest()
    templates = [library("seed", good) for good in (False, True)]
    for number in range(count):
        name = f"p{number:06}"
        binary = templates[number % 2].replace(seed, hashlib.sha1(name.encode()).digest())
        files = {f"/usr/lib64/lib{name}.so.1": binary}
        write_rpm(folder / "Packages" / name[-2:], name, files, source=f"s{number // 3}")
    write_repodata(folder)


def audit(location: str, count: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        started = time.monotonic()
        done = subprocess.run(
            [sys.executable, "-c", AUDIT, location, "-o", "report.html", "-o", "result.json"],
            cwd=scratch,
            env={**os.environ, "XDG_CACHE_HOME": scratch, "no_proxy": "127.0.0.1"},
            stdout=subprocess.PIPE,
            check=True,
        )
        used = {"wall": time.monotonic() - started, **json.loads(done.stdout.splitlines()[-1])}
        result = json.loads(Path(scratch, "result.json").read_bytes())
    if used["status"] != 1 or len(result["packages"]) != count:
        sys.exit(f"the audit of {location} went wrong: {result['problems'][:3]}")
    print(
        f"{count:>9,} packages {len(result['findings']):>9,} findings {used['wall']:>7.1f} s wall"
        f" {used['cpu']:>7.1f} s CPU; the parent {used['parent']:.1f} s, {used['peak'] / 1e6:.0f} MB",
        flush=True,
    )
    return used


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--packages", type=int, default=7000, help="in the smaller tree")
    parser.add_argument("--folder", type=Path, help="keep the trees here, for the next run")
    parser.add_argument("--http", action="store_true", help="audit them through a server on loopback")
    arguments = parser.parse_args()
    runs = []
    with ExitStack() as stack:
        folder = (arguments.folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))).absolute()
        top = stack.enter_context(Server(folder)).url if arguments.http else folder
        for count in (arguments.packages, arguments.packages * GROWTH):
            generate(folder / str(count), count)
            runs.append(audit(f"{top}/{count}", count))
    small, large = runs
    cpu, wall, peak = large["cpu"] / small["cpu"], large["wall"] / small["wall"], large["peak"] / 1e6
    print(f"time    {cpu:.1f} times the CPU, {wall:.1f} times the wall time (at most {MAX_RATIO})")
    print(f"memory  {peak:.0f} MB in the parent (under {MAX_PARENT_MB})")
    return 0 if cpu <= MAX_RATIO and peak < MAX_PARENT_MB else 1


if __name__ == "__main__":
    sys.exit(main())
