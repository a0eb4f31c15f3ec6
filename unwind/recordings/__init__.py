"""Readers of recorded samples."""
