"""Objects to bytes and back, between the processes and the temporary files of one run. Never for storage."""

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
        arguments = _arguments(kind)
        return (kind, arguments(value)) if arguments else NotImplemented


@cache
def _arguments(kind: type) -> Callable[[Any], tuple[object, ...]] | None:
    if is_dataclass(kind) and len(fields(kind)) > 1 and all(f.init and not f.kw_only for f in fields(kind)):
        return attrgetter(*(field.name for field in fields(kind)))
    return None
