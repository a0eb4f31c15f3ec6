"""Decides whether a run may replace the baseline that it was compared with."""

import shlex
from itertools import pairwise
from posixpath import basename

from unwind_audit.auditor.audit.gate.baseline import load_baseline
from unwind_audit.reports.model.result import Package, Result
from unwind_audit.text import listed
from unwind_audit.versions import unversioned

_STRICTNESS = {"never": 0, "error": 1, "warning": 2}


def why_baseline_stays(result: Result, path: str) -> str:
    """Returns why `result` may not replace the baseline at `path`, or an empty string if it may.

    A run that did not enforce the baseline would add its new faults to it, and the gate would pass them from
    then on. A run that covered only a part would drop the rest, which the next run would then call new.
    """
    if result.shard:
        return "this run is one shard"
    if not result.passed:
        return "this run did not pass"
    baseline = load_baseline(path)
    if _STRICTNESS[result.gate.fail_on] < max(1, _STRICTNESS[baseline.gate.fail_on]):
        return f"a run with --fail-on {result.gate.fail_on} does not enforce it"
    if result.gate.policy != baseline.gate.policy:
        return f"it was made under the policy {baseline.gate.policy}"
    then, now = shlex.split(baseline.run.command), shlex.split(result.run.command)
    if "--verify-cfi" in then and "--verify-cfi" not in now:
        return "it was made with --verify-cfi"
    if set(baseline.run.inputs) <= set(result.run.inputs) and _filters(now) in (set(), _filters(then)):
        return ""  # A package that is gone from the same inputs was removed.
    absent = set(map(_name, baseline.packages)).difference(map(_name, result.packages))
    return f"this run did not cover {listed(sorted(absent))}" if absent else ""


def _filters(command: list[str]) -> set[tuple[str, str]]:
    return {pair for pair in pairwise(command) if pair[0] in ("--arch", "--package")}


def _name(package: Package) -> str:
    name = package.name if package.kind in ("rpm", "deb") else unversioned(basename(package.name))
    return f"{name}.{package.arch}"
