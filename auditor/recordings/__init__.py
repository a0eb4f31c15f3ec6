"""Opens recordings, finds their modules, and makes new ones."""
