"""Describes 64-bit Power. The ABI requires the back chain, so no flag is needed."""

from dataclasses import replace

from unwind_audit.unwind.architecture import Architecture, ChainKind, KernelTraits

_BIG = Architecture(
    name="ppc64",
    family="ppc64",
    machine=21,
    word_size=8,
    big_endian=True,
    aliases=("powerpc64", "ppc64p7"),
    chain_kind=ChainKind.BACKCHAIN,
    large_frames=True,
    kernel=KernelTraits(config=("PPC64",), unwinder="the back chain, which the kernel always keeps"),
)
_LITTLE = replace(
    _BIG,
    name="ppc64le",
    big_endian=False,
    aliases=("ppc64el", "powerpc64le"),
    deb_name="ppc64el",
    loader="ld64.so.2",
    kernel=replace(_BIG.kernel, config=("PPC64", "CPU_LITTLE_ENDIAN")),
)

ARCHITECTURES = (_LITTLE, _BIG)
