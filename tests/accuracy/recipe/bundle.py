"""usage: bundle.py BUILT NAME...

Writes tests/accuracy/data/NAME.tar.xz from the folder that the recipes filled. NAME is matrix, rpm-trees,
recordings or profiled. No file of another project goes in: a corpus stands in for libc and the vDSO.
"""

import io
import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ARCHIVES = Path(__file__).resolve().parents[1] / "data"
BUNDLED = ("none", "mixed", "all")  # corpora.py packs these, so only their labels are stored here.
CORPORA = (
    *("x86_64/debugframe", "x86_64/clang", "x86_64/regs-ip-sp", "x86_64/dump-64", "x86_64/mixed-dwarf"),
    *("aarch64/pac", "aarch64/mixed-dwarf", "s390x/clang", "riscv64/clang", "armhf/thumbfp"),
)
PERF_DATA = (
    *("*/mixed-fp", "s390x/none", "s390x/mixed", "s390x/all", "ppc64le/all", "armhf/mixed"),
    *("x86_64/all", "x86_64/mixed", "x86_64/zstd", "x86_64/pipe", "x86_64/threads-dir", "x86_64/killed"),
    *("x86_64/regs-ip-sp", "x86_64/regs-ip-sp-bp", "x86_64/dump-64", "x86_64/no-callgraph"),
    *("x86_64/two-events", "x86_64/buildid-mmap", "x86_64/fork-exec"),
)
LABELS = (
    *("index", "tid", "time", "stack_bytes", "kernel_user_chain", "static_chain"),
    *("kernel_vs_source", "gdb_vs_source"),
)


def files(built, *patterns):
    found = {path for pattern in patterns for path in built.glob(pattern) if path.is_file()}
    return {path: path.read_bytes() for path in found}


def matrix(built):
    return files(built, "matrix/*/*-gcc-*/*", "matrix/*/*-clang-*/*")


def rpm_trees(built):
    return files(built, "rpm-trees/**/*")


def profiled(built):
    return files(built, *(f"profiled/s390x-*/{name}-*.rpm" for name in ("app", "libmid", "libleaf")))


def trimmed(line):
    """A sample's labels, without those that no test reads."""
    truth = json.loads(line)
    kept = {key: truth[key] for key in LABELS}
    kept["gdb"] = [{key: frame[key] for key in ("addr", "dso", "sym")} for frame in truth["gdb"] or ()]
    kept["sampled_dso"] = truth["kernel_user_frames"][0]["dso"] if truth["kernel_user_frames"] else None
    return json.dumps(kept, separators=(",", ":")) + "\n"


def packed(folder):
    with tempfile.NamedTemporaryFile(suffix=".uac") as corpus:
        command = ["pack", f"{folder.name}/perf.data", "--sysroot", "sysroot", "-o", corpus.name]
        subprocess.run([sys.executable, "-m", "unwind_audit", *command], cwd=folder.parent, check=True)
        return Path(corpus.name).read_bytes()


def recordings(built):
    members = files(built, "recordings/*/sysroot/opt/workload/*/*")
    for meta in built.glob("recordings/*/*/meta.json"):
        folder = meta.parent
        has_corpus, has_perf_data = (any(map(folder.match, names)) for names in (CORPORA, PERF_DATA))
        if has_corpus:
            members[folder / "corpus.uac"] = packed(folder)
        if has_perf_data:
            members |= files(folder, "perf.data", "perf.data/*")
        if has_corpus or has_perf_data or folder.name in BUNDLED:
            lines = (folder / "truth.jsonl").read_text().splitlines()
            members[folder / "truth.jsonl"] = "".join(map(trimmed, lines)).encode()
            members[meta] = meta.read_bytes()
    return members


def main(built, *names):
    built = Path(built).resolve()
    choosers = {"matrix": matrix, "rpm-trees": rpm_trees, "recordings": recordings, "profiled": profiled}
    for name in names:
        members = choosers[name](built)
        with tarfile.open(ARCHIVES / f"{name}.tar.xz", "w:xz") as archive:
            for path, content in sorted(members.items()):
                member = tarfile.TarInfo(str(path.relative_to(built)))
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 2 else sys.exit(__doc__)
