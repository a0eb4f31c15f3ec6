"""Tells what an input is, and reads it."""
