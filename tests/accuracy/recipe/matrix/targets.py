"""The targets of the matrix, and their compiler options."""

FP = "-fno-omit-frame-pointer"
LEAF = FP + " -mno-omit-leaf-frame-pointer"
OMIT = "-fomit-frame-pointer"
CLASH = "-fstack-clash-protection"
ARM = "-march=armv7-a -mfpu=vfpv3-d16"
TARGETS = {  # arch, triple, qemu, options, flag on, flag off
    "x86_64": ("x86_64", "x86_64-linux-gnu", None, f"{CLASH} -fcf-protection", LEAF, OMIT),
    "aarch64": (
        "aarch64",
        "aarch64-linux-gnu",
        "aarch64",
        f"{CLASH} -mbranch-protection=standard",
        LEAF,
        OMIT,
    ),
    "s390x": ("s390x", "s390x-linux-gnu", "s390x", f"{CLASH} -march=z13", "-mbackchain", "-mno-backchain"),
    "riscv64": ("riscv64", "riscv64-linux-gnu", "riscv64", CLASH, FP, OMIT),
    "ppc64le": ("ppc64le", "powerpc64le-linux-gnu", "ppc64le", f"{CLASH} -mcpu=power8", FP, OMIT),
    "i686": ("i686", "i686-linux-gnu", "i386", f"{CLASH} -fcf-protection", LEAF, OMIT),
    "armv7_arm": ("armv7", "arm-linux-gnueabihf", "arm", f"{ARM} -marm", FP, OMIT),
    "armv7_apcs": ("armv7", "arm-linux-gnueabihf", "arm", f"{ARM} -marm", FP + " -mapcs-frame", OMIT),
    "armv7_thumb": ("armv7", "arm-linux-gnueabihf", "arm", f"{ARM} -mthumb", FP, OMIT),
    "mipsel": ("mipsel", "mipsel-linux-gnu", None, "", FP, OMIT),
    "mips64": ("mips64", "mips64-linux-gnuabi64", None, "", FP, OMIT),
}
MAIN = ["x86_64", "aarch64", "s390x", "riscv64", "ppc64le"]
COMMON = "-fPIC -fexceptions -fasynchronous-unwind-tables -fstack-protector-strong -w"
UNITS = ["u0.c", "u1.c", "u2.c"]
NO_TABLES = "-fno-exceptions -fno-asynchronous-unwind-tables -fno-unwind-tables"
