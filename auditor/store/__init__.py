"""Keeps facts and saved results on disk."""
