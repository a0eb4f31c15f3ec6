"""Reads packages and archives in one forward pass. No member's name ever becomes a path on disk."""
