"""Identifies functions by name and size, in few enough bytes to keep for every static library.

A linker copies a function from an archive with both unchanged, so they show where a program's code came from.
"""

import base64
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from unwind_audit.unwind.elf.file import Elf
    from unwind_audit.unwind.elf.symbols import Symbols

MAX_FUNCTIONS = 20_000  # Of one archive.
MAX_FAULTS = 256  # Of one linked binary.

_PACKED = struct.Struct("<IH")
_TELLING_LENGTH = 6


class Signature(NamedTuple):
    name: int  # A CRC of the name. Its lowest bit says whether few programs would choose that name.
    size: int  # In bytes, at most 65,535. It is 0 where only the name is known.

    @property
    def is_distinctive(self) -> bool:
        return bool(self.name & 1)


def signature(name: str, size: int = 0) -> Signature:
    """Returns the signature of a function. A plain word, such as `parse`, is no distinctive name."""
    stem = name.partition(".")[0]
    is_distinctive = len(stem) >= _TELLING_LENGTH and not (stem.isalpha() and stem.islower())
    crc = zlib.crc32(name.encode("utf-8", "replace"))
    return Signature(crc & ~1 | is_distinctive, min(size, 0xFFFF))


def of_archive(members: Iterable["Elf"]) -> str:
    """Returns the packed signatures of all the functions of a static library."""
    from unwind_audit.unwind.elf.symbols import read_symbols

    symbols = (symbol for member in members for symbol in read_symbols(member))
    return packed(islice((signature(symbol.name, symbol.size) for symbol in symbols), MAX_FUNCTIONS))


def of_faults(symbols: "Symbols", starts: Sequence[int]) -> str:
    """Returns the packed signatures of the named functions at `starts`."""
    found = map(symbols.symbol_at, starts)
    return packed(signature(symbol.name, symbol.size) for symbol in found if symbol)


def packed(signatures: Iterable[Signature]) -> str:
    """Returns signatures as the text that facts and results store."""
    rows = (_PACKED.pack(*each) for each in signatures)
    return base64.b64encode(b"".join(rows)).decode()


def unpacked(text: str) -> Iterator[Signature]:
    """Yields what `packed` stored. A damaged text yields nothing, and so proves nothing."""
    with suppress(ValueError, struct.error):
        yield from map(Signature._make, _PACKED.iter_unpack(base64.b64decode(text, validate=True)))
