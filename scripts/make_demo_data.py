"""usage: make_demo_data.py DATA

Writes auditor/data from the unpacked test data: the demo tree, the bundled corpora, and their stored results.
Corpora hold no code, and the tree holds only our own programs, so no third-party program is bundled.
"""

import gzip
import shutil
import subprocess
import sys
from pathlib import Path

from unwind_audit import Result, render
from unwind_audit.auditor.audit import illustrations
from unwind_audit.auditor.commands import demo
from unwind_audit.unwind.architecture import named

TREE_SOURCE = "profiled/s390x-mixed"


def pack(recording: Path, corpus: Path, *sources: str | Path) -> None:
    command = [sys.executable, "-m", "unwind_audit", "pack", recording, *sources, "-o", corpus]
    subprocess.run(command, check=True)
    corpus.chmod(0o644)


def write_tree(data: Path) -> None:
    source = data / TREE_SOURCE
    for package in source.glob("*.rpm"):
        if not package.name.startswith("libc-"):
            shutil.copyfile(package, demo.TREE / package.name)
    pack(
        source / "perf.data",
        demo.TREE / "workload.uac",
        source,
        "--sysroot",
        data / "recordings/s390x/sysroot",
    )


def write_corpora(recordings: Path) -> None:
    arch = named(recordings.name)
    assert arch is not None
    for variant in demo.LABELS:
        corpus = demo.corpus_path(arch.name, variant)
        pack(recordings / variant / "perf.data", corpus, "--sysroot", recordings / "sysroot")
    result = Result(passed=True, complete=True, illustrations=tuple(demo.replay_corpora(arch.name)))
    illustrations.stored_for(arch.name).write_bytes(gzip.compress(render(result, "json").encode(), mtime=0))


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    data = Path(sys.argv[1])
    shutil.rmtree(illustrations.DATA, ignore_errors=True)
    for folder in (demo.TREE, demo.CORPORA, illustrations.stored_for("").parent):
        folder.mkdir(parents=True)
    write_tree(data)
    for recordings in sorted((data / "recordings").iterdir()):
        write_corpora(recordings)


if __name__ == "__main__":
    main()
