"""Decides whether a run passes: a policy's rules, less what is waived or in the baseline."""

from unwind_audit.auditor.audit.gate.gatekeeper import Decision, Gatekeeper, load_gatekeeper

__all__ = ["Decision", "Gatekeeper", "load_gatekeeper"]
