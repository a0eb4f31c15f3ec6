"""Finds the rules: each file in rules/checks is one."""

import importlib
import pkgutil
from functools import cache

from unwind_audit.rules import checks
from unwind_audit.rules.rule import AnyRule


@cache
def all_rules() -> dict[str, AnyRule]:
    """Returns the rules by id, in order of id."""
    names = (module.name for module in pkgutil.iter_modules(checks.__path__))
    found = (importlib.import_module(f"{checks.__name__}.{name}").check for name in names)
    return {rule.id: rule for rule in sorted(found, key=lambda rule: rule.id)}
