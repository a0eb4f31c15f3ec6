"""Turns one input into facts. This is what a worker runs."""
