"""Compares two Results."""

from unwind_audit.auditor.commands.diff.compare import compare

__all__ = ["compare"]
