"""Opens recordings, finds their modules, and measures their stacks."""
