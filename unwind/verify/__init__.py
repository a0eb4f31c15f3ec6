"""Checks call frame information against the code that it describes."""
