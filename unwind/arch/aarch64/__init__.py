"""64-bit Arm."""

from unwind_audit.unwind.architecture import Architecture, ChainKind

_FLAGS = ("-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer")

ARCHITECTURES = (
    Architecture("aarch64", "aarch64", 183, 8, False, ChainKind.FRAME_POINTER, _FLAGS, ("arm64",)),
)
