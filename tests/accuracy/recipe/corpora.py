"""usage: corpora.py BUILT

Packs tests/accuracy/data/corpora and the demo's recording again, from the folder that the recipes filled.
A corpus holds no code, so no third-party program is stored.
"""

import subprocess
import sys
from pathlib import Path

from unwind_audit.auditor.commands.demo import TREE
from unwind_audit.unwind.architecture import named

CORPORA = Path(__file__).resolve().parents[1] / "data/corpora"


def pack(recording, corpus, *sources):
    subprocess.run(
        [sys.executable, "-m", "unwind_audit", "pack", recording, *sources, "-o", corpus], check=True
    )
    corpus.chmod(0o644)


def main(built):
    for recordings in sorted(Path(built, "recordings").iterdir()):
        arch, sysroot = named(recordings.name).name, ("--sysroot", recordings / "sysroot")
        for variant in ("none", "mixed", "all"):
            pack(recordings / variant / "perf.data", CORPORA / f"{arch}-{variant}.uac", *sysroot)
        if arch == "s390x":
            # The demo blames libc as a package if BUILT has one of it.
            packages = [*sorted(TREE.glob("*.rpm")), *Path(built).glob("profiled/s390x-mixed/libc-*.rpm")]
            pack(recordings / "mixed/perf.data", TREE / "workload.uac", *packages, *sysroot)


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
