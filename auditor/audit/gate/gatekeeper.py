"""Loads the policy, the waivers and the baseline that a run is held to."""

import datetime
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from unwind_audit.auditor.audit.gate.baseline import load_baseline
from unwind_audit.auditor.audit.options import FailOn
from unwind_audit.auditor.system.typed_files import read_document
from unwind_audit.errors import UsageError
from unwind_audit.reports.model.result import Gate, Result
from unwind_audit.rules import config
from unwind_audit.rules.config.document import Document, Value, fold, suggestion
from unwind_audit.rules.config.policy import Layer, Policy, PolicyFile, idle_settings, parse_policy
from unwind_audit.rules.config.waivers import WaiverSet, parse_waivers
from unwind_audit.rules.requirements import Requirements
from unwind_audit.text import path_name

DEFAULT_POLICY = "default"
MAX_EXTENDS = 32

_SHIPPED = os.path.join(os.path.dirname(config.__file__), "policies")


def shipped_policies() -> list[str]:
    return sorted(name.removesuffix(".toml") for name in os.listdir(_SHIPPED) if name.endswith(".toml"))


def load_policy(choice: str) -> Policy:
    """Loads the shipped policy of that name, or the file at that path, with all that it extends."""
    shipped = fold(choice) in shipped_policies()
    path = _file(choice if shipped else _existing(choice, "", None))
    top = file = _read(path)
    layers: tuple[Layer, ...] = file.layers
    typed = () if shipped else layers
    seen = [os.path.realpath(path)]
    while path != _file(DEFAULT_POLICY):
        extends = file.extends
        path = _file(locate_policy(extends, os.path.dirname(path)) if extends else DEFAULT_POLICY)
        if extends and os.path.realpath(path) in seen:
            extends.fail(f"`{extends.text()}` leads back to this policy")
        if extends and len(seen) > MAX_EXTENDS:
            extends.fail(f"more than {MAX_EXTENDS} policies extend each other")
        seen.append(os.path.realpath(path))
        file = _read(path)
        layers = file.layers + layers
        typed = typed if os.path.dirname(path) == _SHIPPED else file.layers + typed
    policy = Policy(fold(choice) if shipped else path_name(choice), top.description, layers)
    return replace(policy, warnings=tuple(idle_settings(policy, typed)))


def locate_policy(value: Value, folder: str) -> str:
    """Returns the policy that a file in `folder` names, as a choice for `load_policy`."""
    name = value.text()
    return fold(name) if fold(name) in shipped_policies() else _existing(name, folder, value)


def _read(path: str) -> PolicyFile:
    if os.path.dirname(path) != _SHIPPED:
        return parse_policy(read_document(path, "policy"))
    with open(path, encoding="utf-8") as file:  # This spares most runs the import of a decoder.
        return parse_policy(Document(path_name(path), file.read()))


def _existing(name: str, folder: str, where: Value | None) -> str:
    path = os.path.join(folder, os.path.expanduser(name))
    if os.path.exists(path):
        return path
    message, hint = f"unknown policy `{name}`", suggestion(name, shipped_policies())
    if "/" in name or name.lower().endswith(".toml"):
        message, hint = f"the policy file {path} does not exist", ""
    raise UsageError(f"{where.place}: {message}" if where else message, hint)


def _file(choice: str) -> str:
    return os.path.join(_SHIPPED, f"{fold(choice)}.toml") if fold(choice) in shipped_policies() else choice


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
