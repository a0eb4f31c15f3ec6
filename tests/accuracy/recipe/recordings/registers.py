"""gdb's names for the registers of a sample."""


def seq(prefix, a, b):
    return [prefix + str(i) for i in range(a, b)]


GDB_REGS = {  # in perf's order
    "x86_64": [
        "rax",
        "rbx",
        "rcx",
        "rdx",
        "rsi",
        "rdi",
        "rbp",
        "rsp",
        "rip",
        "eflags",
        "cs",
        "ss",
        "ds",
        "es",
        "fs",
        "gs",
        *seq("r", 8, 16),
    ],
    "i686": ["eax", "ebx", "ecx", "edx", "esi", "edi", "ebp", "esp", "eip", "eflags", "cs", "ss"],
    "aarch64": [*seq("x", 0, 31), "sp", "pc"],
    "armhf": [*seq("r", 0, 13), "sp", "lr", "pc"],
    "riscv64": [
        "pc",
        "ra",
        "sp",
        "gp",
        "tp",
        "t0",
        "t1",
        "t2",
        "fp",
        "s1",
        *seq("a", 0, 8),
        *seq("s", 2, 12),
        *seq("t", 3, 7),
    ],
    "s390x": seq("r", 0, 16) + seq("f", 0, 16) + ["pswm", "pswa"],
    "ppc64le": [*seq("r", 0, 32), "pc", "msr", "orig_r3", "ctr", "lr", "xer", "cr"],
    "mipsel": ["pc", *seq("r", 1, 32)],
    "mips64el": ["pc", *seq("r", 1, 32)],
}
SP = {
    "x86_64": "rsp",
    "i686": "esp",
    "s390x": "r15",
    "ppc64le": "r1",
    "mipsel": "r29",
    "mips64el": "r29",
}
