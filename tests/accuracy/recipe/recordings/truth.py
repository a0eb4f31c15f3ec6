"""usage: truth.py ARCH RECORDING_DIR ROOT VDSO BUILT

Labels one directory that rec.sh wrote, into BUILT/recordings/ARCH/NAME, and copies the files that it maps
from ROOT to BUILT/recordings/ARCH/sysroot. Only perf reads the recording, and only gdb unwinds it.
"""

import json
import shutil
import sys
from collections import defaultdict
from pathlib import Path

import gdb_frames
from call_graph import CallGraph, name_of
from images import Images
from perf_dump import read_samples

# With these, a dump is not where perf says in the file, or registers are missing.
NOT_FOR_GDB = (" -z ", "--threads", "page-faults", "-o -", "SIGKILL", "--user-regs")


def gdb_walks(arch, images, recording, samples):
    """By the sample's position in the file."""
    groups, walks = defaultdict(list), {}
    for sample in samples:
        has_code = any(m.executable and images.get(m.dso) for m in sample.maps)
        if sample.registers and sample.stack_bytes is not None and has_code:
            groups[id(sample.space)].append(sample)
    for group in groups.values():
        for sample, frames in zip(group, gdb_frames.unwind(arch, images, recording, group), strict=True):
            walks[sample.position] = frames
    return walks


def labels(graph, images, samples, walks):
    waiting = set()
    for index, sample in enumerate(samples):
        chain, gdb = sample.user_chain, walks.get(sample.position)
        kernel = chain and [images.locate(sample.maps, address, n > 0) for n, address in enumerate(chain)]
        first = [images.locate(sample.maps, sample.user_ip)] if sample.user_ip else gdb or kernel
        function = name_of(first[0]) if first else ""
        static = graph.static.get(function)
        # On a slow guest the alarm can arrive before leaf_wait runs; then the source proves nothing.
        if function == "leaf_wait":
            waiting.add(sample.pid)
        unsure = "app_on_alarm" in (static or ()) and sample.pid not in waiting
        yield {
            "index": index,
            "tid": sample.tid,
            "time": sample.time,
            "stack_bytes": sample.stack_bytes,
            "kernel_user_chain": chain and [hex(address) for address in chain],
            "kernel_user_frames": kernel,
            "gdb": gdb,
            "static_chain": None if unsure else static,
            "kernel_vs_source": None if unsure else graph.compare(kernel, static, gdb),
            "gdb_vs_source": None if unsure else graph.compare(gdb, static, gdb),
        }


def copy_mapped_files(images, samples, sysroot):
    for dso in {m.dso for sample in samples for m in sample.space if m.executable}:
        if image := images.get(dso):
            target = sysroot / ("vdso.so" if dso == "[vdso]" else dso.lstrip("/"))
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(image.path, target)


def main(arch, source, root, vdso, built):
    source, images = Path(source), Images(arch, root, vdso)
    original, repaired = source / "perf.data", source / "repaired.data"
    samples = read_samples(arch, repaired if repaired.exists() else original)
    command = (source / "command").read_text().strip()
    walks = {} if any(word in command for word in NOT_FOR_GDB) else gdb_walks(arch, images, original, samples)

    folder = Path(built, "recordings", arch, source.name)
    folder.mkdir(parents=True)
    rows = labels(CallGraph(arch), images, samples, walks)
    (folder / "truth.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    meta = {"arch": arch, "command": command, "sysroot": "sysroot", "samples": len(samples)}
    (folder / "meta.json").write_text(json.dumps(meta, indent=1))
    (shutil.copytree if original.is_dir() else shutil.copyfile)(original, folder / "perf.data")
    copy_mapped_files(images, samples, folder.parent / "sysroot")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 6 else sys.exit(__doc__)
