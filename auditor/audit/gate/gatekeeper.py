"""The policy, waivers and baseline that a run is held to."""

import datetime
from collections.abc import Sequence
from typing import cast

from unwind_audit.auditor.audit.gate.baseline import load_baseline
from unwind_audit.auditor.audit.gate.policies import load_policy
from unwind_audit.auditor.audit.options import FailOn
from unwind_audit.auditor.system.typed_files import read_document
from unwind_audit.errors import UsageError
from unwind_audit.reports.model.result import Gate, Result
from unwind_audit.rules.config.document import fold, suggestion
from unwind_audit.rules.config.policy import Policy
from unwind_audit.rules.config.waivers import WaiverSet, parse_waivers
from unwind_audit.rules.requirements import Requirements
from unwind_audit.text import path_name

FAIL_ON: tuple[FailOn, ...] = ("error", "warning", "never")


class Gatekeeper:
    def __init__(self, gate: Gate, policy: Policy, waivers: WaiverSet, baseline: Result | None) -> None:
        self.gate = gate
        self._policy = policy
        self.waivers = waivers
        self.baseline = baseline
        self._requirements: dict[str, Requirements] = {}

    def requirements(self, arch: str) -> Requirements:
        if arch not in self._requirements:
            self._requirements[arch] = self._policy.requirements(arch)
        return self._requirements[arch]


def load_gatekeeper(policy: str, waivers: Sequence[str], baseline: str | None, fail_on: str) -> Gatekeeper:
    """Reads every file that the gate needs, so that a mistake in one shows before any scanning."""
    if fold(fail_on) not in FAIL_ON:
        raise UsageError(f"unknown level `{fail_on}` for --fail-on", suggestion(fail_on, FAIL_ON))
    loaded = load_policy(policy)
    documents = (read_document(path, "waiver file") for path in dict.fromkeys(waivers))
    accepted = [waiver for document in documents for waiver in parse_waivers(document)]
    gate = Gate(
        policy=loaded.name,
        description=loaded.description,
        warnings=loaded.warnings,
        fail_on=cast(FailOn, fold(fail_on)),
        baseline=None if baseline is None else path_name(baseline),
    )
    # The real day, not SOURCE_DATE_EPOCH: inside rpmbuild that would keep a waiver alive for ever.
    today = datetime.datetime.now(datetime.UTC).date()
    earlier = None if baseline is None else load_baseline(baseline)
    return Gatekeeper(gate, loaded, WaiverSet(accepted, today), earlier)
