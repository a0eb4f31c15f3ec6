"""Compares two Results."""

from unwind_audit.auditor.diff.compare import compare

__all__ = ["compare"]
