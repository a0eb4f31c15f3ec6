"""A Result to and from JSON."""

import json
import math
from dataclasses import fields
from functools import cache
from typing import TYPE_CHECKING, Any

from unwind_audit.errors import MalformedInput
from unwind_audit.reports.effect import Recording
from unwind_audit.reports.result import SCHEMA_VERSION, Result

if TYPE_CHECKING:
    import cattrs

MAX_NUMBER = 2**63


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
    import cattrs

    try:
        raw = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise MalformedInput(f"not JSON: {error}") from error
    _check_version(raw)
    try:
        result = _converter().structure(raw, Result)
    except cattrs.BaseValidationError as error:
        first = cattrs.transform_error(error)[0]
        raise MalformedInput(f"not a valid result: {first.replace(' @ ', ' at ')}") from error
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
def _converter() -> "cattrs.Converter":
    import cattrs

    # Left alone, cattrs coerces: it would read "passed": "false" as true.
    converter = cattrs.Converter()
    converter.register_structure_hook(str, _exactly)
    converter.register_structure_hook(bool, _exactly)
    converter.register_structure_hook(int, _number)
    converter.register_structure_hook(float, _number)
    converter.register_structure_hook_func(lambda kind: kind == tuple[str, ...], _texts)
    return converter


def _exactly(value: object, kind: type) -> object:
    if type(value) is not kind:
        raise ValueError(kind.__name__)
    return value


def _texts(value: object, kind: type) -> tuple[str, ...]:
    if type(value) is not list or not all(type(item) is str for item in value):
        raise ValueError("list of strings")
    return tuple(value)


def _number(value: Any, kind: type) -> object:
    if type(value) not in (int, kind) or not 0 <= value < MAX_NUMBER or not math.isfinite(value):
        raise ValueError(kind.__name__)
    return value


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
