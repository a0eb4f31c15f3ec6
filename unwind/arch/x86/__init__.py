"""Describes x86_64 and i686."""

from unwind_audit.unwind.architecture import Architecture, ChainKind, KernelTraits

_FLAGS = ("-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer")

ARCHITECTURES = (
    Architecture(
        name="x86_64",
        family="x86",
        machine=62,
        word_size=8,
        aliases=("amd64", "x86-64", "x64", "x86_64_v2", "x86_64_v3", "x86_64_v4"),
        deb_name="amd64",
        chain_kind=ChainKind.FRAME_POINTER,
        chain_register="rbp",
        flags=_FLAGS,
        go_keeps=True,
        has_link_register=False,
        has_sframe=True,
        register_mask=0xFF0FFF,
        kernel=KernelTraits(config=("X86_64",), unwinder_option="UNWINDER_ORC"),
    ),
    Architecture(
        name="i686",
        family="x86",
        machine=3,
        word_size=4,
        aliases=("i386", "i486", "i586", "x86", "386", "ia32"),
        rpm_name="%{ix86}",
        deb_name="i386",
        chain_kind=ChainKind.FRAME_POINTER,
        chain_register="ebp",
        flags=_FLAGS,
        has_link_register=False,
        loader="ld-linux.so.2",
        kernel=KernelTraits(config=("X86_32",), unwinder_option="UNWINDER_FRAME_POINTER"),
    ),
)
