"""MIPS. The kernel has no user-stack walker, and frames hold no record that one could follow."""

from unwind_audit.unwind.architecture import Architecture, Link

ARCHITECTURES = (
    Architecture("mips", "mips", 8, 4, True, Link.NONE),
    Architecture("mipsel", "mips", 8, 4, False, Link.NONE, (), ("mipsle",)),
    Architecture("mips64", "mips", 8, 8, True, Link.NONE),
    Architecture("mips64el", "mips", 8, 8, False, Link.NONE, (), ("mips64le",)),
)
