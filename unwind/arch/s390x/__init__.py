"""Describes IBM Z."""

from unwind_audit.unwind.architecture import Architecture, ChainKind, KernelTraits

ARCHITECTURES = (
    Architecture(
        name="s390x",
        family="s390x",
        machine=22,
        word_size=8,
        big_endian=True,
        chain_kind=ChainKind.BACKCHAIN,
        flags=("-mbackchain",),
        has_sframe=True,
        large_frames=True,
        register_mask=(1 << 34) - 1,
        kernel=KernelTraits(config=("S390",), unwinder="the back chain, which the kernel always keeps"),
    ),
)
