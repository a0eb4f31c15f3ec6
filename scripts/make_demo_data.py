"""usage: make_demo_data.py [BUILT]

Writes the stored results of the bundled corpora in auditor/data. Given BUILT, a folder that the recipe of
tests/accuracy/README.md filled, it first packs the corpora again. The demo tree's packages stay as they are.
Corpora hold no code, and the tree holds only our own programs, so no third-party program is bundled.
"""

import gzip
import subprocess
import sys
from pathlib import Path

from unwind_audit import Result, render
from unwind_audit.auditor.audit import illustrations
from unwind_audit.auditor.commands import demo
from unwind_audit.unwind.architecture import named


def pack(recording: Path, corpus: Path, *sources: str | Path) -> None:
    command = [sys.executable, "-m", "unwind_audit", "pack", recording, *sources, "-o", corpus]
    subprocess.run(command, check=True)
    corpus.chmod(0o644)


def write_corpora(recordings: Path) -> None:
    arch = named(recordings.name)
    assert arch is not None
    sysroot = ("--sysroot", recordings / "sysroot")
    for variant in demo.LABELS:
        pack(recordings / variant / "perf.data", demo.corpus_path(arch.name, variant), *sysroot)
    if arch.name == "s390x":
        # The demo blames libc as a package if BUILT has one of it.
        libc = recordings.parents[1].glob("profiled/s390x-mixed/libc-*.rpm")
        packages = [*sorted(demo.TREE.glob("*.rpm")), *libc]
        pack(recordings / "mixed/perf.data", demo.TREE / "workload.uac", *packages, *sysroot)


def write_result(arch: str) -> None:
    result = Result(passed=True, complete=True, illustrations=tuple(demo.replay_corpora(arch)))
    illustrations.stored_for(arch).write_bytes(gzip.compress(render(result, "json").encode(), mtime=0))


def main() -> None:
    if len(sys.argv) > 2:
        sys.exit(__doc__)
    for built in sys.argv[1:]:
        for recordings in sorted(Path(built, "recordings").iterdir()):
            write_corpora(recordings)
    for arch in demo.bundled_arches():
        write_result(arch)


if __name__ == "__main__":
    main()
