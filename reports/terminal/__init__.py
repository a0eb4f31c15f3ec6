"""Lays out text for a terminal or a CI log."""
