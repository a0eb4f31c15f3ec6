"""Defines `@frozen`, which makes a frozen dataclass with slots and compiles each method on its first use.

`dataclass` compiles six methods for each class as it is imported. A command imports over a hundred classes
and calls a tenth of their methods, so that would be a third of its start-up.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, fields, make_dataclass
from functools import partial
from typing import Any, TypeVar, dataclass_transform, overload

_T = TypeVar("_T")

_METHODS = {  # Each with the option of `dataclass` that asks for it.
    "__init__": "init",
    "__repr__": "repr",
    "__eq__": "eq",
    "__hash__": "eq",
    "__setattr__": "frozen",
    "__delattr__": "frozen",
    "__getstate__": "slots",
    "__setstate__": "slots",
}
_NO_METHODS: dict[str, Any] = {"init": False, "repr": False, "eq": False}


@overload
def frozen(cls: type[_T], /) -> type[_T]: ...
@overload
def frozen(*, kw_only: bool) -> Callable[[type[_T]], type[_T]]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: Any = None, /, *, kw_only: bool = False) -> Any:
    """Returns the class as `dataclass(frozen=True, slots=True)` would."""
    if cls is None:
        return partial(frozen, kw_only=kw_only)
    cls.__doc__ = cls.__doc__ or f"{cls.__name__}(...)"  # Or else `dataclass` works out the signature.
    cls = dataclass(slots=True, kw_only=kw_only, **_NO_METHODS)(cls)
    for name in _METHODS.keys() - vars(cls).keys():
        setattr(cls, name, _DeferredMethod(cls, name))
    return cls


class _DeferredMethod:
    """Replaces itself, when it is first looked up, with that method of a dataclass of the same fields."""

    def __init__(self, cls: Any, name: str) -> None:
        self._cls = cls
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        cls, name = self._cls, self._name
        options: dict[str, Any] = _NO_METHODS | {"frozen": True, _METHODS[name]: True}
        model = make_dataclass(
            cls.__name__,
            [(each.name, each.type, copy(each)) for each in fields(cls)],
            namespace={key: getattr(cls, key) for key in ("__doc__", "__post_init__") if hasattr(cls, key)},
            **options,
        )
        method = vars(model)[name]
        setattr(cls, name, method)
        return method.__get__(instance, owner)
