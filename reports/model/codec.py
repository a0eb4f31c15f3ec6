"""Writes a document as JSON, and reads a Result from JSON.

cattrs would not do for the reader: it coerces `"false"` to true, and holds each list whole in memory.
"""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, NoReturn, Union, get_args, get_origin

from unwind_audit.errors import MalformedInput
from unwind_audit.reports.model.result import SCHEMA_VERSION, Result
from unwind_audit.reports.model.upgrade import upgraded

MAX_NUMBER = 2**63

Reader = Callable[[Any], Any]
Keep = Callable[[Iterable[Any]], Sequence[Any]]


class _Unexpected(Exception):
    place = ""


def to_json(document: object) -> str:
    return "".join(json_pieces(document))


def json_pieces(document: object) -> Iterator[str]:
    """Yields a dataclass as JSON, with a line for each key and each item of its lists, which suits grep."""
    for number, (key, value) in enumerate(_members(document).items()):
        yield f'{"," if number else "{"}\n "{key}": '
        if _is_list(value) and value:
            for index, item in enumerate(value):
                yield f"{',' if index else '['}\n  {_encode(item)}"
            yield "\n ]"
        else:
            yield from _on_one_line(value)
    yield "\n}\n"


def _on_one_line(value: Any) -> Iterator[str]:
    """Yields a value as JSON, in pieces that are no longer than an item of a list."""
    if is_dataclass(value) or (isinstance(value, dict) and value):
        for number, (key, member) in enumerate(
            (value if isinstance(value, dict) else _members(value)).items()
        ):
            yield f"{',' if number else '{'}{_encode(key)}:"
            yield from _on_one_line(member)
        yield "}"
    elif _is_list(value) and value:
        yield from (f"{',' if index else '['}{_encode(item)}" for index, item in enumerate(value))
        yield "]"
    else:
        yield _encode(value)


class ReadList:
    """Holds a long list that was read while it was parsed. A fault waits for the check of the version."""

    def __init__(self, kind: type, keep: Keep, values: Iterator[Any]) -> None:
        self._fault: _Unexpected | None = None
        try:
            self._items = keep(_items(_reader(kind, keep), values))
        except _Unexpected as error:
            self._fault = error
            deque(values, maxlen=0)

    def items(self) -> Sequence[Any]:
        if self._fault:
            raise self._fault
        return self._items


def from_plain(raw: Any, keep: Keep = tuple) -> Result:
    """Makes a Result of parsed JSON, and ignores unknown keys. `keep` holds the long lists."""
    _check_version(raw)
    try:
        result: Result = _reader(Result, keep)(raw)
    except _Unexpected as error:
        raise MalformedInput(f"not a valid result: expected {error} at ${error.place}") from error
    _check_references(result)
    return upgraded(result, raw)


def _is_list(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str)


def _members(value: object) -> dict[str, Any]:
    kind: type = type(value)
    return {name: getattr(value, name) for name in _field_names(kind)}


_encode = json.JSONEncoder(default=_members, separators=(",", ":"), allow_nan=False).encode


@cache
def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))


def _check_version(raw: object) -> None:
    version = raw.get("schema_version") if isinstance(raw, dict) else None
    if type(version) is not int or version < 1:
        raise MalformedInput(
            "not a result of unwind-audit: it has no schema_version", "save one with `-o result.json`"
        )
    if version > SCHEMA_VERSION:
        raise MalformedInput(
            f"the result has schema version {version}, and this release reads up to {SCHEMA_VERSION}",
            "upgrade unwind-audit",
        )


@cache
def _reader(kind: Any, keep: Keep) -> Reader:
    """Makes a `kind` of parsed JSON, and coerces nothing: `"passed": "false"` is a fault, and not true."""
    origin, arguments = get_origin(kind), get_args(kind)
    if is_dataclass(kind):
        return _object_reader(kind, keep)
    if origin in (tuple, Sequence):
        return _list_reader(_reader(arguments[0], keep), tuple if origin is tuple else keep)
    if origin in (Union, UnionType):  # Always `X | None`.
        read = _reader(arguments[0], keep)
        return lambda value: None if value is None else read(value)
    if origin is Literal:
        return lambda value: value if value in arguments else _expected(" or ".join(arguments))
    if kind in (int, float):
        return lambda value: (
            value if type(value) in (int, kind) and 0 <= value < MAX_NUMBER else _expected("a number from 0")
        )
    exact = origin or kind
    return lambda value: value if type(value) is exact else _expected(exact.__name__)


def _object_reader(kind: Any, keep: Keep) -> Reader:
    types: dict[str, Any] = {field.name: field.type for field in fields(kind)}
    readers = {name: _reader(member, keep) for name, member in types.items()}
    required = {field.name for field in fields(kind) if field.default is MISSING}

    def read(value: Any) -> object:
        if type(value) is not dict or not required <= value.keys():
            _expected(f"an object with the keys {sorted(required)}")
        members = {}
        for name, member in value.items():
            try:
                if name in readers:
                    members[name] = readers[name](member)
            except _Unexpected as error:
                error.place = f".{name}{error.place}"
                raise
        return kind(**members)

    return read


def _list_reader(read_item: Reader, keep: Keep) -> Reader:
    def read(value: Any) -> Sequence[Any]:
        if type(value) is ReadList:
            return value.items()
        return keep(_items(read_item, value)) if type(value) is list else _expected("a list")

    return read


def _items(read_item: Reader, values: Iterable[Any]) -> Iterator[object]:
    for index, value in enumerate(values):
        try:
            yield read_item(value)
        except _Unexpected as error:
            error.place = f"[{index}]{error.place}"
            raise


def _expected(what: str) -> NoReturn:
    raise _Unexpected(what)


def _check_references(result: Result) -> None:
    if result.passed and not result.complete:
        raise MalformedInput("not a valid result: it says `passed`, but is incomplete")
    for finding in result.findings:
        if result.passed and finding.fails:
            raise MalformedInput("not a valid result: it says `passed`, but has failing findings")
        if finding.waiver is not None and finding.waiver >= len(result.waivers):
            raise MalformedInput("not a valid result: a finding refers to a waiver that is not listed")
    named = [(each.path, each.flames) for each in result.recordings + result.illustrations]
    for name, flames in named + [(each.name, each.flames) for each in result.projections]:
        indices = (index for stack in flames.stacks for index in stack.kernel + stack.reference)
        if any(index >= len(flames.frames) for index in indices):
            raise MalformedInput(f"not a valid result: a stack of {name} has an unlisted frame")
