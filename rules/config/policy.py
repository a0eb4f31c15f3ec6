"""Parses policies, works out what they ask of an architecture, and finds settings that have no effect."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from unwind_audit.frozen import frozen
from unwind_audit.rules.config.arches import NO_ARCH, canonical_arch
from unwind_audit.rules.config.document import Document, Value, checked_arch
from unwind_audit.rules.registry import all_rules
from unwind_audit.rules.requirements import DebugLayout, Requirements, Severity
from unwind_audit.unwind.architecture import ChainKind, architectures, named

CHAIN_RULES = (ChainKind.FRAME_POINTER.value, ChainKind.BACKCHAIN.value)
_BY_STRICTNESS = (Severity.OFF, Severity.NOTE, Severity.WARNING, Severity.ERROR)


@frozen
class Layer:
    """Holds the changes that one table of a policy file makes. Keys are fields of Requirements and
    Thresholds.
    """

    arch: str | None  # None for every architecture.
    severities: Mapping[str, Severity]
    thresholds: Mapping[str, Any]
    others: Mapping[str, Any]
    written: Mapping[str, Value]  # Each of its settings, by key or rule id.

    def over(self, base: Requirements) -> Requirements:
        severities = {**base.severities, **self._misnamed_chain_rule(base), **self.severities}
        thresholds = replace(base.thresholds, **self.thresholds)
        return replace(base, severities=severities, thresholds=thresholds, **self.others)

    def _misnamed_chain_rule(self, base: Requirements) -> dict[str, Severity]:
        """Takes `frame-pointer` under [arch.s390x] for `backchain`, unless that relaxes the gate."""
        if not self.arch or not (own := chain_rule(self.arch)):
            return {}
        asked = [self.severities[rule] for rule in CHAIN_RULES if rule in self.severities]
        return {own: max(severity_of(own, base), *asked, key=_BY_STRICTNESS.index)} if asked else {}


@frozen
class PolicyFile:
    description: str
    extends: Value | None
    layers: tuple[Layer, ...]


@frozen
class Policy:
    name: str
    description: str
    layers: tuple[Layer, ...]
    warnings: tuple[str, ...] = ()

    def requirements(self, arch: str) -> Requirements:
        known = named(arch)
        requirements = Requirements(flags=known.required_flags if known else ())
        for layer in self.layers:
            if layer.arch in (None, canonical_arch(arch)):
                requirements = layer.over(requirements)
        return requirements


def chain_rule(arch: str) -> str:
    """Returns the architecture's rule for the chain, or nothing if the kernel follows none there.

    A machine that we do not know falls to `frame-pointer`.
    """
    kind = known.chain_kind if (known := named(arch)) else ChainKind.FRAME_POINTER
    return "" if kind is ChainKind.NONE else kind.value


def severity_of(rule: str, requirements: Requirements) -> Severity:
    return requirements.severities.get(rule, all_rules()[rule].severity)


def parse_policy(document: Document) -> PolicyFile:
    entries = document.root(["description", "extends", *_LAYER_KEYS, "arch"])
    layers = (_layer(None, entries), *_arch_layers(entries.get("arch")))
    description = entries["description"].text() if "description" in entries else ""
    return PolicyFile(description, entries.get("extends"), layers)


def _arch_layers(tables: Value | None) -> list[Layer]:
    layers: list[Layer] = []
    for name, table in tables.items() if tables else ():
        arch = checked_arch(name, table)
        # Version 1 lets other machines have a table under each of their names, as in `all` and `noarch`.
        if named(arch) and any(layer.arch == arch for layer in layers):
            table.fail(f"`{name}` is {arch}, which already has a table")
        layers.append(_layer(arch, table.table(_LAYER_KEYS)))
    return layers


def _layer(arch: str | None, entries: Mapping[str, Value]) -> Layer:
    rules = entries["rules"].table(list(all_rules()), "rule") if "rules" in entries else {}
    limits = entries["thresholds"].table([*_CHAIN_LIMITS, *_OTHER_LIMITS]) if "thresholds" in entries else {}
    return Layer(
        arch,
        severities={id: Severity(value.choice(list(Severity), "severity")) for id, value in rules.items()},
        thresholds=_fields(limits, _CHAIN_LIMITS),
        others=_fields(limits, _OTHER_LIMITS) | _fields(entries, _PLAIN_KEYS),
        written={**rules, **limits, **{key: entries[key] for key in _PLAIN_KEYS if key in entries}},
    )


_Readers = Mapping[str, Callable[[Value], object]]


def _fields(entries: Mapping[str, Value], readers: _Readers) -> dict[str, Any]:
    return {key.replace("-", "_"): read(entries[key]) for key, read in readers.items() if key in entries}


def _flags(value: Value) -> tuple[str, ...]:
    flags = tuple(flag for text in value.texts() for flag in text.split())
    for flag in flags:
        if not flag.startswith("-"):
            value.fail(f"`{flag}` is not a compiler option", "write it as the compiler gets it: -mbackchain")
    return flags


_PLAIN_KEYS: _Readers = {
    "flags": _flags,
    "debug-layout": lambda value: DebugLayout(value.choice(list(DebugLayout), "debug layout")),
    "unknown-fails": Value.boolean,
}
_CHAIN_LIMITS: _Readers = {
    "off-below-percent": Value.percent,
    "partial-run": lambda value: value.number(1),
    "partial-count": lambda value: value.number(1),
    "partial-percent": Value.percent,
    "partial-share-percent": Value.percent,
    "judged-percent": Value.percent,
}
_OTHER_LIMITS: _Readers = {"table-coverage-percent": Value.percent, "sound-percent": Value.percent}
_LAYER_KEYS = (*_PLAIN_KEYS, "rules", "thresholds")


# The settings that only one rule reads, by their field of Requirements.
_READERS = {"flags": "build-flags", "sound_percent": "sound-stacks"}
_NEEDS = {rule: field for field, rule in _READERS.items()}  # They check nothing while it is empty.


def idle_settings(policy: Policy, layers: Sequence[Layer]) -> Iterator[str]:
    """Yields a sentence for each setting of `layers` that has no effect on any of its architectures."""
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
