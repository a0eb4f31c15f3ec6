"""Makes names safe to store and print. They come from other people's files, and may be any bytes."""

import re
from collections.abc import Sequence

# C0 and C1 controls, line and paragraph separators, direction overrides, lone surrogates, non-characters.
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def decode_name(raw: bytes) -> str:
    """Decodes a name so that it can be stored and printed: bytes that are not UTF-8 become `\\xNN`."""
    return raw.decode("utf-8", "backslashreplace")


def path_name(path: str) -> str:
    """Spells a path as `decode_name` does. The result may no longer open the file."""
    return path if path.isascii() else decode_name(path.encode("utf-8", "surrogateescape"))


def printable(text: str) -> str:
    """Returns `text` as one line that cannot steer a terminal or make XML ill-formed."""
    return _UNPRINTABLE.sub(_escape, text)


def counted(count: int, singular: str, plural: str = "") -> str:
    """Returns a number with its noun, as in `1 package` or `1,200 packages`."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def listed(names: Sequence[str], limit: int = 5, total: int = 0) -> str:
    """Returns `a, b and c`, or beyond `limit` names `a, b and 7 more`. `total` may exceed the names."""
    total = max(total, len(names))
    shown = list(names if total == len(names) <= limit + 1 else names[:limit])
    if total > len(shown):
        shown.append(f"{total - len(shown):,} more")
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    if 0xDC80 <= code <= 0xDCFF:  # A byte that os.fsdecode could not decode.
        code -= 0xDC00
    return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"
