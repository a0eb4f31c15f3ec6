"""Pickles objects for the processes and the temporary files of one run, and never for storage."""

import io
import pickle
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from operator import attrgetter
from typing import Any

unpack = pickle.loads


def pack(value: object) -> bytes:
    file = io.BytesIO()
    _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()


class _Pickler(pickle.Pickler):
    """Writes a dataclass as a call of its class. Its own way looks up the fields anew, at twice the cost."""

    def reducer_override(self, value: Any) -> Any:
        kind: type = type(value)
        reduce = _reducer(kind)
        return reduce(value) if reduce else NotImplemented


@cache
def _reducer(kind: type) -> Callable[[Any], tuple[object, ...]] | None:
    if not is_dataclass(kind) or len(fields(kind)) < 2 or not all(field.init for field in fields(kind)):
        return None
    values = attrgetter(*(field.name for field in fields(kind)))
    if any(field.kw_only for field in fields(kind)):
        return lambda value: (_by_keywords, (kind, values(value)))
    return lambda value: (kind, values(value))


def _by_keywords(kind: Any, values: tuple[object, ...]) -> object:
    return kind(**dict(zip(kind.__dataclass_fields__, values, strict=True)))
