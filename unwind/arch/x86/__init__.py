"""x86_64 and i686."""

from unwind_audit.unwind.architecture import Architecture, ChainKind

_FLAGS = ("-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer")

ARCHITECTURES = (
    Architecture(
        "x86_64",
        "x86",
        62,
        8,
        False,
        ChainKind.FRAME_POINTER,
        _FLAGS,
        ("amd64", "x86-64", "x64", "x86_64_v2", "x86_64_v3", "x86_64_v4"),
    ),
    Architecture(
        "i686",
        "x86",
        3,
        4,
        False,
        ChainKind.FRAME_POINTER,
        _FLAGS,
        ("i386", "i486", "i586", "x86", "386", "ia32"),
    ),
)
