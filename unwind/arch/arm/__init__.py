"""Describes 32-bit Arm. The kernel walks only APCS frames, which Thumb code cannot have."""

from unwind_audit.unwind.architecture import Architecture, ChainKind, KernelTraits

ARCHITECTURES = (
    Architecture(
        name="arm",
        family="arm",
        machine=40,
        word_size=4,
        aliases=(
            *("armhf", "armel", "armhfp", "armv7", "armv7l", "armv7hl", "armv7hnl"),
            *("armv6l", "armv6hl", "armv5tel", "armv8l"),
        ),
        rpm_name="%{arm}",
        deb_name="armhf armel",
        chain_kind=ChainKind.FRAME_POINTER,
        chain_register="r11",
        flags=("-mapcs-frame", "-marm", "-fno-omit-frame-pointer"),
        unwind_section=".ARM.exidx",
        loader="ld-linux.so.3",
        kernel=KernelTraits(config=("ARM",), unwinder_option="UNWINDER_ARM", runs_also="aarch64"),
    ),
)
