"""Arithmetic for the innermost loops. Compiled, these make no objects, as `struct` and `int`'s methods do."""

# Hot: compiled by mypyc.

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mypy_extensions import i64  # A machine integer when compiled, and a plain int otherwise.


def word32(data: bytes, at: i64, big_endian: bool) -> i64:
    first: i64 = data[at]
    second: i64 = data[at + 1]
    third: i64 = data[at + 2]
    fourth: i64 = data[at + 3]
    if big_endian:
        return first << 24 | second << 16 | third << 8 | fourth
    return fourth << 24 | third << 16 | second << 8 | first


def word_at(data: bytes, at: int, size: int, big_endian: bool) -> int:
    """The unsigned number of 4 or 8 bytes at `at`."""
    first: int = word32(data, at, big_endian)
    if size == 4:
        return first
    second: int = word32(data, at + 4, big_endian)
    return first << 32 | second if big_endian else second << 32 | first


def bit_count(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


def signed(value: int, bits: int) -> int:
    """The low `bits` of `value`, in two's complement."""
    if bits == 64 and -(1 << 60) < value < 1 << 60:  # Compiled, the mask below would be an object.
        return value
    sign = 1 << bits - 1
    return ((value & ((sign << 1) - 1)) ^ sign) - sign


def little_word(code: bytes, at: int) -> int:
    return word32(code, at, False)


def big_word(code: bytes, at: int) -> int:
    return word32(code, at, True)
