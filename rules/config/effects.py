"""Finds the settings of a policy that cannot do what they seem to."""

from collections.abc import Iterator, Sequence

from unwind_audit.rules.config.arches import NO_ARCH
from unwind_audit.rules.config.policy import CHAIN_RULES, Layer, Policy, chain_rule, severity_of
from unwind_audit.rules.requirements import Requirements, Severity
from unwind_audit.unwind.architecture import architectures, named

# The settings that only one rule reads, by their field of Requirements.
_READERS = {"flags": "build-flags", "sound_percent": "sound-stacks"}
_NEEDS = {rule: field for field, rule in _READERS.items()}  # They check nothing while it is empty.


def idle_settings(policy: Policy, layers: Sequence[Layer]) -> Iterator[str]:
    """A sentence for each setting of `layers` that has no effect on any architecture that it is for."""
    for layer in layers:
        arches = [layer.arch] if layer.arch else [arch.name for arch in architectures()]
        asked = {arch: policy.requirements(arch) for arch in arches}
        for key, value in layer.written.items():
            reasons = [_why_idle(key, layer, arch, asked[arch]) for arch in arches]
            if all(reasons):
                where = f" on {layer.arch}" if layer.arch else ""
                yield f"{value.place}: `{key}` has no effect{where}: {reasons[0]}"
            elif layer.arch and key in CHAIN_RULES and key != (own := chain_rule(layer.arch)):
                yield f"{value.place}: `{key}` is taken for `{own}`, which is the rule of {layer.arch}"


def _why_idle(key: str, layer: Layer, arch: str, asked: Requirements) -> str:
    if arch == NO_ARCH:
        return "a binary is held to its own architecture, whatever its package's"
    if key in layer.severities:
        return _why_rule_is_idle(key, layer, arch, asked)
    field = key.replace("-", "_")
    if layer.others.get(field) and (rule := _READERS.get(field)) and severity_of(rule, asked) is Severity.OFF:
        return f"only the rule `{rule}` reads it, and that is off"
    return ""


def _why_rule_is_idle(rule: str, layer: Layer, arch: str, asked: Requirements) -> str:
    wanted, own, known = layer.severities[rule], chain_rule(arch), named(arch)
    if rule in CHAIN_RULES and own and rule != own:
        is_taken = layer.arch and own not in layer.severities and severity_of(own, asked) is wanted
        return "" if is_taken else f"its rule is `{own}`"
    if wanted is Severity.OFF or severity_of(rule, asked) is Severity.OFF:
        return ""
    if rule in (*CHAIN_RULES, "chain-gap") and not own:
        return "its kernel follows no chain"
    if rule == "sframe" and not (known and known.has_sframe):
        return "SFrame is not defined for it"
    if rule in _NEEDS and not getattr(asked, _NEEDS[rule]):
        return f"it checks `{_NEEDS[rule].replace('_', '-')}`, which is not set"
    return ""
