"""Gives each binary what the other inputs hold for it."""

from unwind_audit.auditor.audit.join.pairing import Joiner, join

__all__ = ["Joiner", "join"]
