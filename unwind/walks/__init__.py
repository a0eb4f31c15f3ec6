"""Makes the two walks of a sample: the kernel's, and the reference by unwind tables."""
