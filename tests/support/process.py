"""Makes samples by acting out calls between hand-built functions, on x86_64 and s390x.

    process = Process("x86_64", app=["main"], libparse=["parse:skips", "hash:leaf"])
    process.sample("main", "parse", "hash")
    cli("replay", *process.write())

A function is `NAME[:KIND]`; the kind is `keeps` unless it is given.
"""

import hashlib
from itertools import pairwise
from pathlib import Path

from support import elfwriter
from support.elfwriter import TEXT, Function
from support.perfwriter import BASIC, CALLCHAIN, PERIOD, REGS_USER, STACK_USER, Attr, PerfWriter

STACK_TOP = 0x3FFFFFF0000
STALE = 0x2468  # What an unwritten word of the stack holds.


def _builds(arch, flagged):
    function = (elfwriter.keeping if flagged else elfwriter.lacking)(arch)
    return function.code, function.cfi


# Code, CFI, and the offset at which a callee returns or a sample is taken.
KINDS = {
    "x86_64": {
        "entry": ("31ed ffd0 f4", "0710", 4),
        "keeps": (*_builds("x86_64", True), 6),
        "skips": (*_builds("x86_64", False), 3),
        "breaks": ("55 31ed ffd0 5d c3", "41 0e10 8602 45 0e08", 5),
        "leaf": ("90 c3", "", 0),
        # A compiler takes rbp only once the scratch registers are in use.
        "clobbers": (
            "55 31ed 31c0 31c9 31d2 31f6 31ff 4531c0 4531c9 4531d2 4531db 5d c3",
            "41 0e10 8602 59 0e08",
            3,
        ),
        # It keeps at this call. Another path calls without a frame, and no table describes either.
        "mostly-keeps": ("4885f6 7408 55 4889e5 ffd6 5d c3 50 ffd0 58 c3", None, 11),
        "red-zone-leaf": ("48896424f8 90 c3", "45 0f05 7778 06 2308", 5),  # CFA = *(rsp - 8) + 8
        "miscounts": ("55 4889e5 53 ffd0 5b 5d c3", "41 0e10 8602", 7),  # Its CFI misses the second push.
        "fiber-exit": ("4889dc 488b3c24 4885ff f4", "", 0),
    },
    "s390x": {
        "entry": ("0de1 0707", "070e", 2),
        "keeps": (*_builds("s390x", True), 22),
        "breaks": (*_builds("s390x", False), 12),
        "leaf": ("0707 07fe", "", 0),
    },
}


class Process:
    def __init__(self, arch, release="6.12.0", plain=False, **libraries):
        """The first library is the program. With `plain`, samples are as `perf record -g` makes them."""
        self.arch = arch
        self.big_endian = arch == "s390x"
        mask = (1 << 34) - 1 if arch == "s390x" else 0xFF0FFF
        attr = Attr(BASIC | PERIOD | CALLCHAIN | (0 if plain else REGS_USER | STACK_USER), mask)
        self.perf = PerfWriter(attr, machine=arch, release=release, big_endian=self.big_endian)
        self.files = {}
        self.kinds = {}
        self.starts = {}
        for index, (name, functions) in enumerate(libraries.items()):
            self._load(name, functions if index else ["_start:entry", *functions], 0x10000000 * (index + 1))

    def _load(self, library, functions, base):
        made, vaddr = [], TEXT
        for function in functions:
            name, _, kind = function.partition(":")
            self.kinds[name] = kind or "keeps"
            self.starts[name] = base + vaddr - TEXT
            made.append(Function(name, *KINDS[self.arch][self.kinds[name]][:2]))
            vaddr += -(-len(bytes.fromhex(made[-1].code)) // 16) * 16
        build_id = hashlib.sha1(library.encode()).hexdigest()
        data = elfwriter.program(self.arch, made, build_id=build_id, entry=0 if self.files else TEXT)
        self.files[library] = data
        offset = elfwriter.load(data).section(".text").offset
        self.perf.mmap(base, base + 0x1000, f"/{library}", offset=offset, build_id=build_id)

    def generate(self, function, runtime=""):
        """A function in anonymous memory. `runtime` is a file that the process has mapped."""
        name, _, kind = function.partition(":")
        self.kinds[name], self.starts[name] = kind or "keeps", 0x7000_0000
        self.perf.mmap(0x7000_0000, 0x7000_1000, "//anon")
        if runtime:
            self.perf.mmap(0x7100_0000, 0x7100_1000, f"/usr/lib/{runtime}")

    def address(self, name):
        return self.starts[name] + KINDS[self.arch][self.kinds[name]][2]

    def sample(self, *calls, count=1, dump=None, chain=None, root="_start", **fields):
        """`calls` is outermost first. `dump` cuts the stack dump short; `chain` is what the kernel wrote."""
        memory = {}
        act = self._act_s390x if self.arch == "s390x" else self._act_x86_64
        sp, registers = act([root, *calls], memory)
        order = "big" if self.big_endian else "little"
        stack = b"".join(memory.get(at, STALE).to_bytes(8, order) for at in range(sp, STACK_TOP + 160, 8))
        chain = chain and [self.address(entry) if isinstance(entry, str) else entry for entry in chain]
        for _ in range(count):
            pc = self.address(calls[-1])
            self.perf.sample(pc, chain=chain, registers=registers, stack=stack[:dump], **fields)

    def _act_x86_64(self, calls, memory):
        sp, bp = STACK_TOP, 0
        for caller, callee in pairwise(calls):
            sp -= 8
            memory[sp] = self.address(caller)
            kind = self.kinds[callee]
            if not kind.endswith("leaf"):
                sp -= 8
                memory[sp] = STALE if kind == "skips" else bp
                bp = {"breaks": 0, "clobbers": 0, "skips": bp}.get(kind, sp)
                sp -= 8 * (kind == "miscounts")
        return sp, {6: bp, 7: sp, 8: self.address(calls[-1])}

    def _act_s390x(self, calls, memory):
        sp = STACK_TOP
        memory[sp] = 0
        for caller, callee in pairwise(calls):
            r14 = self.address(caller)
            if self.kinds[callee] != "leaf":
                memory[sp + 112], memory[sp + 120] = r14, sp
                if self.kinds[callee] == "keeps":
                    memory[sp - 160] = sp
                sp -= 160
        return sp, {14: r14, 15: sp, 33: self.address(calls[-1])}

    def write(self):
        """Writes perf.data and a sysroot here, and returns the arguments that name them."""
        Path("sysroot").mkdir(exist_ok=True)
        for name, data in self.files.items():
            Path("sysroot", name).write_bytes(data)
        Path("perf.data").write_bytes(self.perf.file())
        return "perf.data", "--sysroot", "sysroot"
