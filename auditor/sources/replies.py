"""Reads the replies of build services, whose shape nothing guarantees."""

from typing import Any, TypeVar

from unwind_audit.errors import MalformedInput

T = TypeVar("T")


def field(reply: Any, name: str, kind: type[T], default: T | None = None) -> T:
    """Returns a field of a reply, and raises unless it has this type. A null counts as absent."""
    value = reply.get(name) if isinstance(reply, dict) else None
    value = default if value is None else value
    if not isinstance(value, kind):
        raise MalformedInput(f"the server's reply lacks {name[:80]!r}, or it is not of type {kind.__name__}")
    return value


def rpm_file_name(rpm: Any) -> str:
    """Returns the file name of a package as Copr or Koji describes it. The epoch is no part of it."""
    return "{}-{}-{}.{}.rpm".format(*(field(rpm, key, str) for key in ("name", "version", "release", "arch")))
