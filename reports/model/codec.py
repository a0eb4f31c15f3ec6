"""A Result to and from JSON.

Not cattrs: every small audit reads its illustrations, and that took 0.06 s of its 0.5 s.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, NoReturn, Union, get_args, get_origin

from unwind_audit.errors import MalformedInput
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import SCHEMA_VERSION, Result

MAX_NUMBER = 2**63

Reader = Callable[[Any], Any]


class _Unexpected(Exception):
    place = ""


def to_json(document: object) -> str:
    """A dataclass as JSON, with a line for each key and each item of its lists: small, yet fit for grep."""
    encode = json.JSONEncoder(default=_members, separators=(",", ":"), allow_nan=False).encode
    lines = []
    for key, value in _members(document).items():
        if isinstance(value, tuple) and value:
            lines.append(f' "{key}": [\n  ' + ",\n  ".join(map(encode, value)) + "\n ]")
        else:
            lines.append(f' "{key}": {encode(value)}')
    return "{\n" + ",\n".join(lines) + "\n}\n"


def from_json(text: str | bytes | bytearray) -> Result:
    """Keys that this release does not know are ignored."""
    try:
        raw = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise MalformedInput(f"not JSON: {error}") from error
    _check_version(raw)
    try:
        result: Result = _reader(Result)(raw)
    except _Unexpected as error:
        raise MalformedInput(f"not a valid result: expected {error} at ${error.place}") from error
    _check_references(result)
    return result


def _members(value: object) -> dict[str, Any]:
    kind: type = type(value)
    return {name: getattr(value, name) for name in _field_names(kind)}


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
def _reader(kind: Any) -> Reader:
    """Makes a `kind` of parsed JSON, and coerces nothing: `"passed": "false"` is a fault, and not true."""
    origin, arguments = get_origin(kind), get_args(kind)
    if is_dataclass(kind):
        return _object_reader(kind)
    if origin in (tuple, Sequence):
        return _list_reader(_reader(arguments[0]))
    if origin in (Union, UnionType):  # Always `X | None`.
        read = _reader(arguments[0])
        return lambda value: None if value is None else read(value)
    if origin is Literal:
        return lambda value: value if value in arguments else _expected(" or ".join(arguments))
    if kind in (int, float):
        return lambda value: (
            value if type(value) in (int, kind) and 0 <= value < MAX_NUMBER else _expected("a number from 0")
        )
    exact = origin or kind
    return lambda value: value if type(value) is exact else _expected(exact.__name__)


def _object_reader(kind: Any) -> Reader:
    types: dict[str, Any] = {field.name: field.type for field in fields(kind)}
    readers = {name: _reader(member) for name, member in types.items()}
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


def _list_reader(read_item: Reader) -> Reader:
    def read(value: Any) -> object:
        items: list[object] = []
        for item in value if type(value) is list else _expected("a list"):
            try:
                items.append(read_item(item))
            except _Unexpected as error:
                error.place = f"[{len(items)}]{error.place}"
                raise
        return tuple(items)

    return read


def _expected(what: str) -> NoReturn:
    raise _Unexpected(what)


def _check_references(result: Result) -> None:
    if result.passed and (not result.complete or any(finding.fails for finding in result.findings)):
        raise MalformedInput(
            "not a valid result: it says `passed`, but is incomplete or has failing findings"
        )
    if any(f.waiver is not None and f.waiver >= len(result.waivers) for f in result.findings):
        raise MalformedInput("not a valid result: a finding refers to a waiver that is not listed")
    for recording in result.recordings + result.illustrations:
        if not _frames_are_listed(recording):
            raise MalformedInput(f"not a valid result: a stack of {recording.path} has an unlisted frame")


def _frames_are_listed(recording: Recording) -> bool:
    count = len(recording.flames.frames)
    return all(index < count for stack in recording.flames.stacks for index in stack.kernel + stack.reference)
