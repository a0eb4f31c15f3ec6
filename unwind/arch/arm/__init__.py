"""32-bit Arm. The kernel walks only APCS frames, which Thumb code cannot have."""

from unwind_audit.unwind.architecture import Architecture, ChainKind

_FLAGS = ("-mapcs-frame", "-marm", "-fno-omit-frame-pointer")
_ALIASES = (
    "armhf",
    "armel",
    "armhfp",
    "armv7",
    "armv7l",
    "armv7hl",
    "armv7hnl",
    "armv6l",
    "armv6hl",
    "armv5tel",
    "armv8l",
)

ARCHITECTURES = (Architecture("arm", "arm", 40, 4, False, ChainKind.FRAME_POINTER, _FLAGS, _ALIASES),)
