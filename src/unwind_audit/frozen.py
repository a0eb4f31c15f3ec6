"""Defines `@frozen`, which makes a frozen dataclass with slots, but each part of it only on first use.

`dataclass` compiles six methods for each class as it is imported. A command imports over a hundred classes
and calls a tenth of their methods, so that would be a third of its start-up.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from inspect import get_annotations
from typing import Any, TypeVar, dataclass_transform, overload

_T = TypeVar("_T")

_PARTS: dict[str, dict[str, Any]] = {  # Each with the options that ask `dataclass` for it.
    "__init__": {"init": True},
    "__repr__": {"repr": True},
    "__eq__": {"eq": True},
    "__hash__": {"eq": True},
    "__getstate__": {"slots": True},
    "__setstate__": {"slots": True},
    "__setattr__": {},
    "__delattr__": {},
    "__match_args__": {},
    "__dataclass_fields__": {},
    "__dataclass_params__": {},
}
_FEWEST_PARTS = {"frozen": True, "init": False, "repr": False, "eq": False}


@overload
def frozen(cls: type[_T], /) -> type[_T]: ...
@overload
def frozen(*, kw_only: bool) -> Callable[[type[_T]], type[_T]]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: Any = None, /, *, kw_only: bool = False) -> Any:
    """Returns the class as `dataclass(frozen=True, slots=True)` would."""
    if cls is None:
        return partial(frozen, kw_only=kw_only)
    body = {name: value for name, value in vars(cls).items() if name not in ("__dict__", "__weakref__")}
    body["__doc__"] = cls.__doc__ or f"{cls.__name__}(...)"  # Or else `dataclass` works out the signature.
    body["__qualname__"] = cls.__qualname__

    def make_part(wanted: str) -> Any:
        model = type(cls.__name__, cls.__bases__, body)
        made = vars(dataclass(kw_only=kw_only, **_FEWEST_PARTS | _PARTS[wanted])(model))
        for name in _PARTS.keys() & made.keys():
            if isinstance(vars(slotted)[name], _DeferredPart):
                setattr(slotted, name, made[name])
        return made[wanted]

    names = tuple(get_annotations(cls))
    parts = {name: _DeferredPart(name, make_part) for name in _PARTS}
    rest = {name: value for name, value in body.items() if name not in names}
    slotted = type(cls.__name__, cls.__bases__, parts | rest | {"__slots__": names})
    return slotted


class _DeferredPart:
    """Stands in for a generated attribute of a class, which it makes on the first lookup."""

    def __init__(self, name: str, make: Callable[[str], Any]) -> None:
        self._name = name
        self._make = make

    def __get__(self, instance: object, owner: type) -> Any:
        part = self._make(self._name)
        return part.__get__(instance, owner) if callable(part) else part
