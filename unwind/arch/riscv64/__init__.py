"""64-bit RISC-V."""

from unwind_audit.unwind.architecture import Architecture, ChainKind

_FLAGS = ("-fno-omit-frame-pointer",)

ARCHITECTURES = (
    Architecture("riscv64", "riscv64", 243, 8, False, ChainKind.FRAME_POINTER, _FLAGS, ("rv64", "riscv64gc")),
)
