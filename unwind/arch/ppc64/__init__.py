"""64-bit Power. The ABI requires the back chain, so no flag is needed."""

from unwind_audit.unwind.architecture import Architecture, ChainKind

ARCHITECTURES = (
    Architecture("ppc64le", "ppc64", 21, 8, False, ChainKind.BACKCHAIN, (), ("ppc64el", "powerpc64le")),
    Architecture("ppc64", "ppc64", 21, 8, True, ChainKind.BACKCHAIN, (), ("powerpc64", "ppc64p7")),
)
