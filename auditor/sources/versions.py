"""rpm's order of versions, as rpm-version(7) describes it."""

import re

_SEGMENT = re.compile(r"~|\^|[0-9]+|[A-Za-z]+")  # Anything else only separates.
_TILDE, _END, _CARET, _LETTERS, _DIGITS = range(5)

_Key = tuple[tuple[int, int, str], ...]


def version_key(version: str) -> tuple[_Key, _Key, _Key]:
    """Sorts `[epoch:]version-release` from old to new."""
    epoch, colon, rest = version.partition(":")
    if not colon:
        epoch, rest = "", version
    upstream, dash, release = rest.rpartition("-")
    if not dash:
        upstream, release = rest, ""
    return _key(epoch or "0"), _key(upstream), _key(release)


def _key(text: str) -> _Key:
    return (*map(_rank, _SEGMENT.findall(text)), (_END, 0, ""))


def _rank(segment: str) -> tuple[int, int, str]:
    if segment.isdigit():
        number = segment.lstrip("0")
        return _DIGITS, len(number), number
    return {"~": _TILDE, "^": _CARET}.get(segment, _LETTERS), 0, segment
