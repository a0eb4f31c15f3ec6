"""Converts facts to and from the dicts and lists of JSON, for the cache and for shards."""

from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from unwind_audit.errors import MalformedInput

if TYPE_CHECKING:
    import cattrs

T = TypeVar("T")


def to_plain(value: object) -> Any:
    return _converter().unstructure(value)


def from_plain(data: Any, kind: type[T]) -> T:
    try:
        return _converter().structure(data, kind)
    except Exception as error:  # cattrs passes on whatever a constructor raises.
        raise MalformedInput(f"not the data of {kind.__name__}: {error!r}") from error


@cache
def _converter() -> "cattrs.Converter":
    from cattrs.preconf.json import make_converter

    return make_converter(omit_if_default=True, detailed_validation=False)
