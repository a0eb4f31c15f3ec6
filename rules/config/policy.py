"""A policy: what a distribution asks of each architecture, as layers in which the later one wins."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from unwind_audit.rules.config.arches import canonical_arch as canonical_arch
from unwind_audit.rules.config.arches import checked_arch
from unwind_audit.rules.config.document import Document, Value
from unwind_audit.rules.registry import all_rules
from unwind_audit.rules.requirements import DebugLayout, Requirements, Severity
from unwind_audit.unwind.architecture import named


@dataclass(frozen=True, slots=True)
class Layer:
    """What one table of a policy file changes. Keys are fields of Requirements and Thresholds."""

    arch: str | None  # None for every architecture.
    severities: Mapping[str, Severity]
    thresholds: Mapping[str, Any]
    others: Mapping[str, Any]

    def over(self, base: Requirements) -> Requirements:
        severities = {**base.severities, **self.severities}
        thresholds = replace(base.thresholds, **self.thresholds)
        return replace(base, severities=severities, thresholds=thresholds, **self.others)


@dataclass(frozen=True, slots=True)
class PolicyFile:
    description: str
    extends: Value | None
    layers: tuple[Layer, ...]


@dataclass(frozen=True, slots=True)
class Policy:
    name: str
    description: str
    layers: tuple[Layer, ...]

    def requirements(self, arch: str) -> Requirements:
        known = named(arch)
        requirements = Requirements(flags=known.required_flags if known else ())
        for layer in self.layers:
            if layer.arch in (None, canonical_arch(arch)):
                requirements = layer.over(requirements)
        return requirements


def parse_policy(document: Document) -> PolicyFile:
    entries = document.root(["description", "extends", *_LAYER_KEYS, "arch"])
    layers = {None: _layer(None, entries)} | _arch_layers(entries.get("arch"))
    description = entries["description"].text() if "description" in entries else ""
    return PolicyFile(description, entries.get("extends"), tuple(layers.values()))


def _arch_layers(tables: Value | None) -> dict[str | None, Layer]:
    layers: dict[str | None, Layer] = {}
    for name, table in tables.items() if tables else ():
        arch = checked_arch(name, table)
        if arch in layers:
            table.fail(f"`{name}` is {arch}, which already has a table")
        layers[arch] = _layer(arch, table.table(_LAYER_KEYS))
    return layers


def _layer(arch: str | None, entries: Mapping[str, Value]) -> Layer:
    rules = entries["rules"].table(list(all_rules()), "rule") if "rules" in entries else {}
    limits = entries["thresholds"].table([*_CHAIN_LIMITS, *_OTHER_LIMITS]) if "thresholds" in entries else {}
    return Layer(
        arch,
        severities={id: Severity(value.choice(list(Severity), "severity")) for id, value in rules.items()},
        thresholds=_fields(limits, _CHAIN_LIMITS),
        others=_fields(limits, _OTHER_LIMITS) | _fields(entries, _PLAIN_KEYS),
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
