"""Writes the difference between two Results in each format."""
