"""Reads SFrame, versions 1 to 3 (`sframe-spec` in GNU binutils)."""

from bisect import bisect_right
from typing import Final, NamedTuple

from unwind_audit.errors import LimitExceeded, MalformedInput
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.elf.relocations import MAX_TABLE_SIZE
from unwind_audit.unwind.elf.words import Reader, signed
from unwind_audit.unwind.tables.cfi import RegisterRule
from unwind_audit.unwind.tables.cfi_program import (
    BY_EXPRESSION,
    EXPRESSION,
    OFFSET,
    REGISTER,
    VAL_EXPRESSION,
    VAL_OFFSET,
)
from unwind_audit.unwind.tables.expression import register_plus
from unwind_audit.unwind.tables.step import Step, outermost_step

_MAGIC: Final = 0xDEE2
PT_GNU_SFRAME: Final = 0x6474E554
_STARTS_ARE_SELF_RELATIVE: Final = 4  # In the header's flags.
_REPEATS: Final = 0x10  # In a function's info: its rows describe one of many equal PLT entries.
_SIGNAL_FRAME: Final = 0x80
_FLEXIBLE: Final = 1  # As a function's type.
_ENTRY_SIZES: Final = {1: 17, 2: 20, 3: 16}
_PLT_ENTRY_SIZE: Final = 16  # Version 1 does not record it.
_S390X: Final = 4
_REGISTERS: Final = {1: (31, 29, 30), 2: (31, 29, 30), 3: (7, 6, 16), _S390X: (15, 11, 14)}  # sp, fp, ra


class _Function(NamedTuple):
    row_count: int
    info: int
    flexible: bool
    repeat_size: int


class SFrameTable:
    name = ".sframe"

    def __init__(self, data: bytes, vaddr: int, big_endian: bool) -> None:
        reader = self._reader = Reader(self.name, data, vaddr, 8, big_endian)
        if reader.unsigned(2) != _MAGIC:
            raise MalformedInput(".sframe does not begin with its magic number")
        self.version, flags, self._abi = reader.byte(), reader.byte(), reader.byte()
        if self.version not in _ENTRY_SIZES or self._abi not in _REGISTERS:
            raise MalformedInput(
                f".sframe has version {self.version} and ABI {self._abi}; we know 1-3 and 1-4"
            )
        self._fixed_fp, self._fixed_ra, extra = self._signed(1), self._signed(1), reader.byte()
        count, _, rows_size, functions_at, rows_at = (reader.unsigned(4) for _ in range(5))
        self._rows_at = reader.at + extra + rows_at
        reader.skip(extra + functions_at)
        size = _ENTRY_SIZES[self.version]
        first = reader.skip(count * size)
        self._entries = sorted(self._entry(at, flags) for at in range(first, first + count * size, size))
        self.starts = [entry[0] for entry in self._entries]
        # A linker that does not know the format joins the objects' tables end to end. Only the first is read.
        self.is_concatenated = any(data[max(self._rows_at + rows_size, first + count * size) :])

    def covers(self, vaddr: int) -> bool:
        index = bisect_right(self.starts, vaddr) - 1
        return index >= 0 and vaddr < self._entries[index][1]

    def step_at(self, vaddr: int) -> Step | None:
        if not self.covers(vaddr):
            return None
        start, _, self._reader.at = self._entries[bisect_right(self.starts, vaddr) - 1]
        function = self._open_function()
        if self.version == 3 and not function.row_count:
            return outermost_step()
        offset = vaddr - start
        row = self._row(function, offset % function.repeat_size if function.info & _REPEATS else offset)
        if row is None:
            return None
        from_sp, words = row
        if not words:
            return outermost_step()
        step = self._flexible_step(words) if function.flexible else self._plain_step(from_sp, words)
        step.signal_frame = self.version == 3 and bool(function.info & _SIGNAL_FRAME)
        return step

    def _signed(self, size: int) -> int:
        return signed(self._reader.unsigned(size), 8 * size)

    def _entry(self, at: int, flags: int) -> tuple[int, int, int]:
        """Returns a function's start and end, and where the rest of its entry is."""
        reader = self._reader
        reader.at = at
        start = reader.vaddr + self._signed(8 if self.version == 3 else 4)
        start += at if flags & _STARTS_ARE_SELF_RELATIVE else 0
        return start, start + reader.unsigned(4), reader.at

    def _open_function(self) -> _Function:
        """Reads the rest of an entry, and leaves the reader at the function's first row."""
        reader = self._reader
        rows_at = self._rows_at + reader.unsigned(4)
        if self.version == 3:
            reader.at = rows_at
            count, info, kind, repeat_size = reader.unsigned(2), reader.byte(), reader.byte(), reader.byte()
        else:
            count, info, kind = reader.unsigned(4), reader.byte(), 0
            repeat_size = reader.byte() if self.version == 2 else 0
            reader.at = rows_at
        if info & 0xF > 2:
            raise reader.error(f"unknown row type {info & 0xF}")
        return _Function(count, info, kind & 0x1F == _FLEXIBLE, repeat_size or _PLT_ENTRY_SIZE)

    def _row(self, function: _Function, offset: int) -> tuple[bool, list[int]] | None:
        """Returns, for the row that holds `offset`, whether its CFA is based on sp, and its words."""
        reader = self._reader
        found = None
        for _ in range(function.row_count):
            if reader.unsigned(1 << (function.info & 0xF)) > offset:
                break
            info = reader.byte()
            size = 1 << (info >> 5 & 3)
            found = bool(info & 1), [self._signed(size) for _ in range(info >> 1 & 0xF)]
        return found

    def _plain_step(self, from_sp: bool, words: list[int]) -> Step:
        sp, fp, ra = _REGISTERS[self._abi]
        cfa_offset, *offsets = words
        if self._fixed_ra:
            offsets.insert(0, self._fixed_ra)
        rules = {fp: RegisterRule(OFFSET, self._fixed_fp, b"")} if self._fixed_fp else {}
        for register, offset in zip((ra, fp), offsets, strict=False):
            if self._abi == _S390X and offset & 1:  # A leaf keeps it in another register.
                rules[register] = RegisterRule(REGISTER, offset >> 1, b"")
            elif offset:  # Zero is padding.
                rules[register] = RegisterRule(OFFSET, offset, b"")
        return Step(sp if from_sp else fp, self._cfa_offset(cfa_offset), ra, rules)

    def _flexible_step(self, words: list[int]) -> Step:
        """Reads a control word and an offset each for the CFA, ra and fp. A lone 0 stands for no rule."""
        _, fp, ra = _REGISTERS[self._abi]
        pairs: list[tuple[int, int]] = []
        while words:
            size = 2 if words[0] else 1
            if len(words) < size:
                raise self._reader.error("a control word lacks its offset")
            control = words[0] & 0xFF if -0x80 <= words[0] < 0 else words[0]  # It has no sign.
            pairs.append((control, words[size - 1]))
            words = words[size:]
        (control, offset), *others = pairs
        if control < 0 or not control & 1:
            raise self._reader.error("the CFA is not based on a register")
        step = Step(control >> 3, self._cfa_offset(offset), ra, {})
        if control & 2:
            step.cfa_register = BY_EXPRESSION
            step.cfa_expression = register_plus(control >> 3, step.cfa_offset, load=True)
        if self._fixed_ra:
            step.rules[ra] = RegisterRule(OFFSET, self._fixed_ra, b"")
        step.rules |= {
            r: _flexible_rule(*pair) for r, pair in zip((ra, fp), others, strict=False) if pair[0] > 0
        }
        return step

    def _cfa_offset(self, stored: int) -> int:
        return 8 * stored + 160 if self._abi == _S390X else stored


def _flexible_rule(control: int, offset: int) -> RegisterRule:
    """Makes a rule. Bit 0 bases it on the register in bits 3 and up, and bit 1 puts the value in memory."""
    if not control & 1:
        return RegisterRule(OFFSET if control & 2 else VAL_OFFSET, offset, b"")
    return RegisterRule(EXPRESSION if control & 2 else VAL_EXPRESSION, 0, register_plus(control >> 3, offset))


def sframe(elf: Elf) -> SFrameTable | None:
    area = elf.section(".sframe") or elf.segment(PT_GNU_SFRAME)
    if area is None or not area.size:
        return None
    if area.size > MAX_TABLE_SIZE:
        raise LimitExceeded(f".sframe has {area.size:,} bytes; the limit is {MAX_TABLE_SIZE:,}")
    return SFrameTable(elf.blob.read(area.offset, area.size), area.vaddr, elf.big_endian)
