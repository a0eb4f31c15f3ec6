"""Numbers and strings of a perf.data file, in its byte order."""

# Hot: compiled by mypyc.

from struct import Struct

from unwind_audit.errors import MalformedInput
from unwind_audit.text import decode_name
from unwind_audit.unwind.elf.words import word_at


class Order:
    """Each field is decoded at its own width. Every read is checked against the end of `data`."""

    def __init__(self, big_endian: bool) -> None:
        self.big_endian = big_endian
        self.prefix = ">" if big_endian else "<"
        self._unpack_words = [Struct(f"{self.prefix}{count}Q").unpack_from for count in range(136)]

    def u16(self, data: bytes, at: int) -> int:
        require(data, at + 2)
        return data[at] << 8 | data[at + 1] if self.big_endian else data[at + 1] << 8 | data[at]

    def u32(self, data: bytes, at: int) -> int:
        require(data, at + 4)
        return word_at(data, at, 4, self.big_endian)

    def u64(self, data: bytes, at: int) -> int:
        require(data, at + 8)
        return word_at(data, at, 8, self.big_endian)

    def words(self, data: bytes, at: int, count: int) -> list[int]:
        require(data, at + 8 * count)
        if count < len(self._unpack_words):
            return list(self._unpack_words[count](data, at))
        return list(Struct(f"{self.prefix}{count}Q").unpack_from(data, at))


def require(data: bytes, size: int) -> None:
    if len(data) < size:
        raise MalformedInput(f"its fields need {size} bytes, but it has {len(data)}")


def name_at(data: bytes, at: int) -> str:
    """The NUL-terminated name that starts at `at`."""
    require(data, at)
    return decode_name(data[at:].partition(b"\0")[0])
