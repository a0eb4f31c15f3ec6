"""IBM Z."""

from unwind_audit.unwind.architecture import Architecture, Link

ARCHITECTURES = (Architecture("s390x", "s390x", 22, 8, True, Link.BACKCHAIN, ("-mbackchain",)),)
