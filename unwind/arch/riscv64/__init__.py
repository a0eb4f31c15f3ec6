"""Describes 64-bit RISC-V."""

from unwind_audit.unwind.architecture import Architecture, ChainKind, KernelTraits

ARCHITECTURES = (
    Architecture(
        name="riscv64",
        family="riscv64",
        machine=243,
        word_size=8,
        aliases=("rv64", "riscv64gc"),
        chain_kind=ChainKind.FRAME_POINTER,
        chain_register="s0",
        flags=("-fno-omit-frame-pointer",),
        kernel=KernelTraits(config=("RISCV", "64BIT"), unwinder_option="FRAME_POINTER"),
    ),
)
