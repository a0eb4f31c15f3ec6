"""64-bit Power. The ABI requires the back chain, so no flag is needed."""

from unwind_audit.unwind.architecture import Architecture, Link

ARCHITECTURES = (
    Architecture("ppc64le", "ppc64", 21, 8, False, Link.BACKCHAIN, (), ("ppc64el", "powerpc64le")),
    Architecture("ppc64", "ppc64", 21, 8, True, Link.BACKCHAIN, (), ("powerpc64", "ppc64p7")),
)
