"""Reads a recording's samples from what `perf script -D` prints."""

import os
import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field

from images import Map

PERF = os.environ.get("PERF", "perf")
RECORD = re.compile(r"(\d+) (0x[0-9a-f]+|0)(?:@\S+)? \[0x[0-9a-f]+\]: PERF_RECORD_(\w+)(.*)")
CONTEXT_USER = 2**64 - 512


@dataclass
class Sample:
    pid: int
    tid: int
    time: int
    user_ip: int | None  # None if it was taken in the kernel.
    position: int  # In the file.
    maps: list  # As they were then.
    space: list  # All that the process mapped until its next exec.
    chain: list = field(default_factory=list)
    mask: int = 0
    registers: list = field(default_factory=list)
    stack_bytes: int | None = None
    stack_at: int = 0

    @property
    def user_chain(self):
        return self.chain[self.chain.index(CONTEXT_USER) + 1 :] if CONTEXT_USER in self.chain else None

    def read_detail(self, line):
        if m := re.match(r"\.{5} +\d+: ([0-9a-f]{16})$", line):
            self.chain.append(int(m[1], 16))
        elif m := re.match(r"\.{4} (\S+) +0x([0-9a-f]{16})", line):
            self.registers.append(int(m[2], 16))
        elif m := re.match(r"\.\.\. user regs: mask (\w+)", line):
            self.mask = int(m[1], 16)
        elif m := re.match(r"\.\.\. ustack: size (\d+), offset (\w+)", line):
            self.stack_bytes, self.stack_at = int(m[1]), self.position + int(m[2], 16) + 8


def read_samples(arch, path):
    """In time order."""
    dump = subprocess.check_output(
        [PERF, "script", "-D", "-G", "-F", "tid", "-i", path], text=True, errors="replace"
    )
    maps, samples, sample = defaultdict(list), [], None
    for line in dump.splitlines():
        if not (record := RECORD.search(line)):
            if sample:
                sample.read_detail(line)
            continue
        time, position, kind, rest, sample = int(record[1]), int(record[2], 16), record[3], record[4], None
        if kind == "SAMPLE":
            m = re.match(r"\(IP, (\w+)\): (-?\d+)/(-?\d+): (\w+)", rest)
            pid, user_ip = int(m[2]), int(m[4], 16) if int(m[1], 16) & 7 == 2 else None
            sample = Sample(pid, int(m[3]), time, user_ip, position, list(maps[pid]), maps[pid])
            samples.append(sample)
        elif kind == "MMAP2":
            m = re.match(r" (-?\d+)/-?\d+: \[(\w+)\((\w+)\) @ (\w+) .*?\]: (\S+) (.*)", rest)
            # perf does not byte-swap prot when it reads a foreign file.
            executable = path.read_bytes()[position + 67] & 4 if arch == "s390x" else "x" in m[5]
            offset = 0 if m[6] == "[vdso]" else int(m[4], 16)
            maps[int(m[1])].append(Map(int(m[2], 16), int(m[3], 16), offset, executable, m[6]))
        elif kind == "FORK":
            pid, _, parent, _ = map(int, re.findall(r"-?\d+", rest)[:4])
            if pid != parent:
                maps[pid] = list(maps[parent])
        elif kind == "COMM" and rest.startswith(" exec"):
            maps[int(re.search(r":(\d+)/\d+$", rest)[1])] = []
    return sorted(samples, key=lambda sample: sample.time)
