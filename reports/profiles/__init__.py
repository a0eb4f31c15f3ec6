"""Writes the text that `stacks` prints."""
