"""Readers of unwind tables."""
