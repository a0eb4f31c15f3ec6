"""Decides whether a run passes: a policy's rules, less what is waived or in the baseline."""

from unwind_audit.auditor.audit.gate.gatekeeper import Gatekeeper, load_gatekeeper
from unwind_audit.auditor.audit.gate.judge import Judge

__all__ = ["Gatekeeper", "Judge", "load_gatekeeper"]
