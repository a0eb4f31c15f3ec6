"""Finds a policy by name or path, and the policies that it extends."""

import os
from dataclasses import replace

from unwind_audit.auditor.system.typed_files import read_document
from unwind_audit.errors import UsageError
from unwind_audit.rules import config
from unwind_audit.rules.config.document import Document, Value, fold, suggestion
from unwind_audit.rules.config.effects import idle_settings
from unwind_audit.rules.config.policy import Layer, Policy, PolicyFile, parse_policy
from unwind_audit.text import path_name

DEFAULT_POLICY = "default"
MAX_EXTENDS = 32

_SHIPPED = os.path.join(os.path.dirname(config.__file__), "policies")


def shipped_policies() -> list[str]:
    return sorted(name.removesuffix(".toml") for name in os.listdir(_SHIPPED) if name.endswith(".toml"))


def load_policy(choice: str) -> Policy:
    """`choice` is the name of a shipped policy, or a path."""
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
    """The policy that a file in `folder` names, as a choice for `load_policy`."""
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
