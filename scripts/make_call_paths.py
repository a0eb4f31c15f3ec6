"""Records the shipped workloads in a guest, and stores their call paths in auditor/data/call-paths.

    make_call_paths.py "Debian 12" PACKAGES... [--kernel KERNEL] [--workload NAME]...

PACKAGES are of one architecture, and hold the workloads' programs and what a guest needs. The call paths of
other architectures stay as they are. docs/reference/projections.md says where the bundled ones come from.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace

from unwind_audit.auditor.record.guest.workload import Workload, shipped
from unwind_audit.auditor.replay.measure import measure_all
from unwind_audit.auditor.replay.options import ReplayOptions
from unwind_audit.auditor.store.call_paths import INDEX, Bundled, bundled, digest_of, file_of
from unwind_audit.auditor.store.disk_table import PackageTable
from unwind_audit.unwind.projection.module_names import stem, stems_for
from unwind_audit.unwind.projection.paths import CallPaths, dumped, loaded, merged

MAIN_SHARE = 0.5  # Of the samples, that pass through a workload's main modules.
IN_EVERY_PROGRAM = {"libc.so", "ld.so"}
SHELLS = ("sh", "dash")
SHORT_COMMAND = re.compile(r"[\w-]+( --[\w-]+)*")


def record(workload: str, packages: Sequence[str], kernel: str | None) -> tuple[str, CallPaths]:
    with tempfile.TemporaryDirectory() as folder:
        corpus = f"{folder}/{workload}.uac"
        inputs = [word for package in packages for word in ("--in", package)]
        options = [*inputs, *(["--kernel", kernel] if kernel else []), "--workload", workload, "-o", corpus]
        subprocess.run([sys.executable, "-m", "unwind_audit", "record", *options], check=True)
        return read(corpus)


def read(corpus: str) -> tuple[str, CallPaths]:
    call_paths: dict[str, CallPaths] = {}
    recordings, problems = measure_all([corpus], PackageTable(), {}, ReplayOptions(), call_paths)
    if problems:
        sys.exit(f"{corpus}: {problems[0].message}")
    return recordings[0].arch, names_and_weights(call_paths[recordings[0].path])


def names_and_weights(paths: CallPaths) -> CallPaths:
    """Returns the call paths without the shell that starts the command, which differs from one distribution
    to the next.
    """
    shells = {number for number, module in enumerate(paths.modules) if module.name in SHELLS}
    kept = {
        path: paths.in_samples(weight)
        for path, weight in paths.weights.items()
        if not any(paths.frames[frame].module in shells for frame in path.frames)
    }
    modules = (
        replace(module, build_id=None, low=0, high=module.high - module.low) for module in paths.modules
    )
    return merged([CallPaths(sum(kept.values()), tuple(modules), paths.frames, kept)])


def entry(workload: Workload, recorded_on: dict[str, str]) -> Bundled:
    every = [loaded(file_of(workload.name, arch).read_bytes()) for arch in recorded_on]
    main = {
        stem(module.name)
        for paths in every
        for number, module in enumerate(paths.modules)
        if paths.through([number]) >= MAIN_SHARE
    }
    return Bundled(
        name=workload.name,
        title=workload.command if SHORT_COMMAND.fullmatch(workload.command) else workload.name,
        digest=digest_of(workload.setup, workload.command),
        recorded_on=recorded_on,
        modules=sorted(stems_for(module.name for paths in every for module in paths.modules)),
        main_modules=sorted(main - IN_EVERY_PROGRAM),
    )


def store(workload: Workload, distribution: str, arch: str, paths: CallPaths) -> None:
    """Paths that were recorded before the workload changed are dropped."""
    file = file_of(workload.name, arch)
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(dumped(paths))
    bundled.cache_clear()
    index = {known.name: known for known in bundled() if known.name in shipped()}
    known = index.get(workload.name)
    others = known.recorded_on if known else {}
    if known and known.digest != digest_of(workload.setup, workload.command):
        for other in others.keys() - {arch}:
            file_of(workload.name, other).unlink()
        others = {}
    index[workload.name] = entry(workload, dict(sorted({**others, arch: distribution}.items())))
    lines = ",\n".join(json.dumps(asdict(index[name])) for name in sorted(index))
    INDEX.write_text(f"[\n{lines}\n]\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("distribution")
    parser.add_argument("packages", nargs="+")
    parser.add_argument("--kernel")
    parser.add_argument("--workload", action="append", choices=shipped())
    given = parser.parse_args()
    for name in given.workload or shipped():
        store(shipped()[name], given.distribution, *record(name, given.packages, given.kernel))


if __name__ == "__main__":
    main()
