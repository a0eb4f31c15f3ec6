"""Asks gdb for the frames of samples. gdbunwind.py is the part that runs inside it."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

from registers import GDB_REGS, SP

SCRIPT = Path(__file__).resolve().with_name("gdbunwind.py")
PF_X, PF_W = 1, 2


def mapped_files(images, space):
    """Each file with its load bias, and the read-only memory that they make up."""
    files, memory = [], []
    for mapping in space:
        if mapping.executable and (image := images.get(mapping.dso)):
            code = next(load for load in image.loads if load.flags & PF_X)
            bias = mapping.start - mapping.offset + code.offset - code.vaddr
            if (str(image.path), bias) not in files:
                files.append((str(image.path), bias))
                content = image.path.read_bytes()
                memory += [
                    (bias + s.vaddr, content[s.offset : s.offset + s.size])
                    for s in image.loads
                    if not s.flags & PF_W
                ]
    return files, memory


def registers_of(arch, images, sample):
    names, bits = GDB_REGS[arch], [bit for bit in range(64) if sample.mask >> bit & 1]
    registers = {
        names[bit]: value for bit, value in zip(bits, sample.registers, strict=False) if bit < len(names)
    }
    if arch == "armhf":  # perf has no CPSR: Thumb, unless a symbol or the vDSO says otherwise.
        at = images.locate(sample.maps, registers["pc"])
        is_arm = at["dso"] == "[vdso]" or (at["sym"] and at["sym"] in images.get(at["dso"]).arm_mode)
        registers["cpsr"] = 0x10 if is_arm else 0x30
    registers["pauth_cmask"] = registers["pauth_dmask"] = 0x7F << 48
    return registers


def unwind(arch, images, recording, samples):
    """Yields the frames of each of the samples, which share an address space."""
    mask = 2**32 - 1 if arch in ("i686", "armhf", "mipsel") else 2**64 - 1
    files, memory = mapped_files(images, samples[0].space)
    job = {"arch": arch, "files": files, "memory": memory, "mask": mask, "samples": []}
    job |= {"stub": f"{sys.executable} {SCRIPT}", "endian": "big" if arch == "s390x" else "little"}
    raw = recording.read_bytes()
    for sample in samples:
        registers = registers_of(arch, images, sample)
        stack = raw[sample.stack_at : sample.stack_at + sample.stack_bytes]
        job["samples"].append((registers, registers[SP.get(arch, "sp")] & mask, stack))
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "job").write_bytes(pickle.dumps(job))
        command = ["gdb-multiarch", "-nx", "-batch", "-x", SCRIPT]
        subprocess.run(command, env=dict(os.environ, JOB=f"{scratch}/job"), check=True)
        walks = json.loads(Path(scratch, "job.json").read_text())
    for sample, (pcs, _) in zip(samples, walks, strict=True):
        is_pc = [n == 0 or trampoline or pcs[n - 1][1] for n, (_, trampoline) in enumerate(pcs)]
        yield [images.locate(sample.maps, pc, not is_pc[n]) for n, (pc, _) in enumerate(pcs)]
