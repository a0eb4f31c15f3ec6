"""Defines the documents that a run produces, and their JSON."""
