"""Says why a binary or a kernel fails, and what to do about it."""
