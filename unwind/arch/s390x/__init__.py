"""IBM Z."""

from unwind_audit.unwind.architecture import Architecture, ChainKind

ARCHITECTURES = (Architecture("s390x", "s390x", 22, 8, True, ChainKind.BACKCHAIN, ("-mbackchain",)),)
