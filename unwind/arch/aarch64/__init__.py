"""64-bit Arm."""

from unwind_audit.unwind.architecture import Architecture, Link

_FLAGS = ("-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer")

ARCHITECTURES = (Architecture("aarch64", "aarch64", 183, 8, False, Link.FRAME_POINTER, _FLAGS, ("arm64",)),)
