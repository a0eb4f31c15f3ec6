"""Runs jobs here, in worker processes or on a cluster, and remembers their facts."""

from unwind_audit.auditor.engine.engine import Engine, Progress

__all__ = ["Engine", "Progress"]
