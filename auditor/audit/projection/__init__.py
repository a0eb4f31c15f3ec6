"""Carries call paths, bundled or from a recording of other builds, over to the audited binaries."""
