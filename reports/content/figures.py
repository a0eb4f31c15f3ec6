"""Puts numbers and names into words, the same in every format."""

import re

_BRACKETS = re.compile(r"(\boperator(?:\(\)|[-<>=]+)|->|[<>()])")
_QUALIFIERS = re.compile(r" (?:const|volatile)\b(?!.*::)|\[abi:\w+\]| ?\[clone [\w.]+\]")
_RUST_IMPL = re.compile(r"^<([\w:]+)")
_LONGEST_SYMBOL = 4000


def percent(part: float, whole: float) -> str:
    """Returns a share, which reads 0% or 100% only if it is exactly that."""
    if whole <= 0:
        return "n/a"
    if part in (0, whole):
        return "100%" if part else "0%"
    share = 100 * part / whole
    if share < 0.1:
        return "<0.1%"
    if 99.9 < share < 100:
        return ">99.9%"
    return f"{share:.1f}%" if share < 1 or 99 < share < 100 else f"{share:.0f}%"


def percent_range(low: float, high: float, whole: float) -> str:
    """Returns `66% to 74%`, or one figure where both ends read the same."""
    return " to ".join(dict.fromkeys((percent(low, whole), percent(high, whole))))


def sound_range(low: float, high: float, whole: float) -> str:
    """Returns a range of sound stacks. One that is only the sampling error around zero reads `under 1%`."""
    return "under 1%" if low < high < whole / 100 else percent_range(low, high, whole)


def count_range(low: int, high: int) -> str:
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def brief(function: str) -> str:
    """Shortens a C++ or Rust name, as to `_Executor::_M_dfs`, without namespaces, types or parameters."""
    if "::" not in function and not function.endswith(")"):
        return function
    depth, kept = 0, []
    for piece in _BRACKETS.split(_RUST_IMPL.sub(r"\1<", function[:_LONGEST_SYMBOL])):
        if piece in ("<", "(", ">", ")"):
            depth += 1 if piece in "<(" else -1
        elif not depth:
            kept.append(piece)
    *scopes, name = _QUALIFIERS.sub("", "".join(kept)).strip().split("::")
    scope = scopes[-1].rpartition(" ")[2] if scopes else ""  # A return type may precede it.
    return function if depth or not name else f"{scope}::{name}" if scope else name


def size(count: int) -> str:
    """Returns a number of bytes in binary units."""
    for shift, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if abs(count) >= 10 << shift:
            return f"{count / (1 << shift):,.1f} {unit}"
    return f"{count:,} B"
