"""MIPS. The kernel has no user-stack walker, and frames hold no record that one could follow."""

from unwind_audit.unwind.architecture import Architecture, ChainKind

ARCHITECTURES = (
    Architecture("mips", "mips", 8, 4, True, ChainKind.NONE),
    Architecture("mipsel", "mips", 8, 4, False, ChainKind.NONE, (), ("mipsle",)),
    Architecture("mips64", "mips", 8, 8, True, ChainKind.NONE),
    Architecture("mips64el", "mips", 8, 8, False, ChainKind.NONE, (), ("mips64le",)),
)
