"""Describes 64-bit Arm."""

from unwind_audit.unwind.architecture import Architecture, ChainKind, KernelTraits

ARCHITECTURES = (
    Architecture(
        name="aarch64",
        family="aarch64",
        machine=183,
        word_size=8,
        aliases=("arm64",),
        deb_name="arm64",
        chain_kind=ChainKind.FRAME_POINTER,
        chain_register="x29",
        flags=("-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer"),
        keeps_unasked=True,
        go_keeps=True,
        has_sframe=True,
        register_mask=(1 << 33) - 1,
        kernel=KernelTraits(config=("ARM64",), unwinder_option="FRAME_POINTER", runs_also="arm"),
    ),
)
