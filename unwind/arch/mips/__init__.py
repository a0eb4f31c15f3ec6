"""Describes MIPS. The kernel has no user-stack walker, and frames hold no record that one could follow."""

from unwind_audit.unwind.architecture import Architecture, ChainKind, KernelTraits


def _variant(name: str, *aliases: str, word_size: int, big_endian: bool) -> Architecture:
    config = ["MIPS", *(["64BIT"] if word_size == 8 else []), *([] if big_endian else ["CPU_LITTLE_ENDIAN"])]
    return Architecture(
        name=name,
        family="mips",
        machine=8,
        word_size=word_size,
        big_endian=big_endian,
        aliases=aliases,
        chain_kind=ChainKind.NONE,
        kernel=KernelTraits(
            config=tuple(config), unwinder="the functions' prologues", unwinder_option="KALLSYMS"
        ),
    )


ARCHITECTURES = (
    _variant("mips", word_size=4, big_endian=True),
    _variant("mipsel", "mipsle", word_size=4, big_endian=False),
    _variant("mips64", word_size=8, big_endian=True),
    _variant("mips64el", "mips64le", word_size=8, big_endian=False),
)
