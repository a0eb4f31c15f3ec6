"""Arithmetic for the innermost loops. Compiled, these make no objects, as `struct` and `int`'s methods do."""

# Hot: compiled by mypyc.


def word_at(data: bytes, at: int, size: int, big_endian: bool) -> int:
    """The unsigned number of 4 or 8 bytes at `at`."""
    if big_endian:
        high = ((data[at] * 256 + data[at + 1]) * 256 + data[at + 2]) * 256 + data[at + 3]
        return high if size == 4 else high << 32 | word_at(data, at + 4, 4, True)
    low = ((data[at + 3] * 256 + data[at + 2]) * 256 + data[at + 1]) * 256 + data[at]
    return low if size == 4 else word_at(data, at + 4, 4, False) << 32 | low


def bit_count(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count
