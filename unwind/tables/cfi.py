"""Reads DWARF call frame information: .eh_frame and .debug_frame."""

# Hot: compiled by mypyc.

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from unwind_audit.errors import LimitExceeded
from unwind_audit.unwind.elf.file import ET_REL, PT_GNU_EH_FRAME, Elf
from unwind_audit.unwind.elf.relocations import MAX_TABLE_SIZE, linked_contents
from unwind_audit.unwind.elf.words import PE_OMIT, Reader, word32
from unwind_audit.unwind.tables.cfi_program import (
    ALL_REGISTERS,
    BY_EXPRESSION,
    EXPRESSION,
    Cie,
    Fde,
    RowCursor,
    rule_kind,
    rule_value,
)

if TYPE_CHECKING:
    from mypy_extensions import i64

MAX_FDES: Final = 4_000_000
MAX_CIE_SIZE: Final = 4096
_SIGN: Final = 1 << 31
_PCREL_SDATA4: Final = 0x1B
_NO_CIE: Final = Cie()
_LONG_FORMAT: Final = 0xFFFFFFFF


class RegisterRule:
    """Says how to recover one of the caller's registers. The kinds are in cfi_program."""

    def __init__(self, kind: int, value: int, expression: bytes) -> None:
        self.kind = kind
        self.value = value
        self.expression = expression


class Row:
    """Holds all the rules for the code from `start` up to `end`."""

    def __init__(self, cursor: RowCursor) -> None:
        self.start = cursor.start
        self.end = cursor.end
        self.return_column = cursor.fde.cie.return_column
        self.signal_frame = cursor.fde.cie.signal_frame
        self.cfa_register = cursor.cfa_register  # Or BY_EXPRESSION, or NO_CFA.
        self.cfa_offset = cursor.cfa_offset
        by_expression = cursor.cfa_register == BY_EXPRESSION
        self.cfa_expression = cursor.expression(cursor.cfa_expression) if by_expression else b""
        self.rules: dict[int, RegisterRule] = {}
        for register, rule in cursor.rules.items():
            kind = rule_kind(rule)
            if kind >= EXPRESSION:
                self.rules[register] = RegisterRule(kind, 0, cursor.expression(rule_value(rule)))
            elif kind:
                self.rules[register] = RegisterRule(kind, rule_value(rule), b"")


class FrameTable:
    """Reads one section, and indexes it on first use. `vaddr` is where it is loaded: 0 for .debug_frame."""

    def __init__(
        self, data: bytes, vaddr: int, word_size: int, big_endian: bool, is_debug_frame: bool = False
    ) -> None:
        self.data = data
        self.vaddr = vaddr
        self.is_debug_frame = is_debug_frame
        self.name = ".debug_frame" if is_debug_frame else ".eh_frame"
        self._reader = Reader(self.name, data, vaddr, word_size, big_endian)
        self._cies: dict[int, Cie] = {}
        self._fdes: list[Fde] | None = None

    def fdes(self) -> list[Fde]:
        """Returns the FDEs in address order, without those of code that the linker discarded."""
        if self._fdes is None:
            fdes = self._read_fdes()
            fdes.sort(key=_start_of)
            self._fdes = fdes
        return self._fdes

    def fde_at(self, vaddr: int) -> Fde | None:
        fdes = self.fdes()
        low, high = 0, len(fdes)
        while low < high:
            middle = low + high >> 1
            if vaddr < fdes[middle].start:
                high = middle
            else:
                low = middle + 1
        return fdes[low - 1] if low and vaddr < fdes[low - 1].end else None

    def row_at(self, vaddr: int) -> Row | None:
        fde = self.fde_at(vaddr)
        return None if fde is None else self.row_in(fde, vaddr)

    def row_in(self, fde: Fde, vaddr: int) -> Row:
        cursor = self.cursor(fde)
        cursor.seek(vaddr)
        return Row(cursor)

    def cursor(self, fde: Fde, fp: int = ALL_REGISTERS) -> RowCursor:
        """Stands before the FDE's first row."""
        return RowCursor(self._reader, fde, fp)

    def _read_fdes(self) -> list[Fde]:
        reader = self._reader
        fdes: list[Fde] = []
        offset: int = 0
        while True:
            offset = self._read_usual_fdes(offset, fdes)
            if offset + 4 > len(self.data):
                return fdes
            cie_offset = self._open_record(offset)
            offset = reader.end
            if cie_offset < 0:
                continue
            cie = self._cie_at(cie_offset)
            start = reader.pointer(cie.encoding)
            size = reader.number(cie.encoding)
            if cie.has_augmentation_data:
                reader.skip(reader.uleb())
            if size > 0 and start:
                fdes.append(Fde(start, start + size, cie, reader.at, offset))
                if len(fdes) > MAX_FDES:
                    raise LimitExceeded(f"{self.name} has more FDEs than the limit of {MAX_FDES:,}")

    def _read_usual_fdes(self, at: i64, fdes: list[Fde]) -> i64:
        """Reads FDEs for as long as they have the form that linkers write, and returns where that ends.

        That form is four words (length, CIE, start relative to itself, size) and a short augmentation.
        """
        data, big_endian = self.data, self._reader.big_endian
        size: i64 = len(data)
        cie, cie_at = _NO_CIE, size
        while not self.is_debug_frame and at + 17 <= size and len(fdes) < MAX_FDES:
            end = at + 4 + word32(data, at, big_endian)
            back = word32(data, at + 4, big_endian)
            program = at + 17 + data[at + 16]
            if not 0 < back <= at + 4 or not program <= end <= size or data[at + 16] >= 0x80:
                break
            if at + 4 - back != cie_at:
                cie_at = at + 4 - back
                cie = self._cie_at(cie_at)
            start = self.vaddr + int(at + 8 + (word32(data, at + 8, big_endian) ^ _SIGN) - _SIGN)
            length = word32(data, at + 12, big_endian)
            is_usual = cie.encoding == _PCREL_SDATA4 and cie.has_augmentation_data
            if not is_usual or not 0 < start <= 0xFFFFFFFF or not 0 < length < _SIGN:
                break
            fdes.append(Fde(start, start + int(length), cie, program, end))
            at = end
        return at

    def _cie_at(self, offset: int) -> Cie:
        """Returns the CIE at `offset`, and leaves the reader where it is."""
        cie = self._cies.get(offset)
        if cie is None:
            reader = self._reader
            at, end = reader.at, reader.end
            cie = self._cies[offset] = self._read_cie(offset)
            reader.at, reader.end = at, end
        return cie

    def _open_record(self, offset: int) -> int:
        """Confines the reader to a record's body. Returns its CIE's offset, or -1 if it is no FDE."""
        reader = self._reader
        reader.at = offset
        reader.end = len(self.data)
        length = reader.unsigned(4)
        id_size = 4
        if length == _LONG_FORMAT:
            length = reader.unsigned(8)
            id_size = 8 if self.is_debug_frame else 4
        if reader.at + length > reader.end:
            raise reader.error(f"the record ends {reader.at + length - reader.end:,} bytes past the section")
        reader.end = reader.at + length
        if not length:  # A terminator; `ld -r` leaves some in the middle.
            return -1
        identifier = reader.unsigned(id_size)
        if self.is_debug_frame:
            return -1 if identifier == (1 << 8 * id_size) - 1 else identifier
        if identifier > reader.at - 4:
            raise reader.error("the FDE's CIE lies before the section")
        return reader.at - 4 - identifier if identifier else -1

    def _read_cie(self, offset: int) -> Cie:
        reader = self._reader
        if self._open_record(offset) >= 0:
            raise reader.error("an FDE points at this as its CIE, but it is none")
        if reader.end - offset > MAX_CIE_SIZE:
            raise LimitExceeded(reader.error(f"the CIE is over the limit of {MAX_CIE_SIZE:,} bytes").message)
        version = reader.byte()
        if version not in (1, 3, 4):
            raise reader.error(f"unknown CIE version {version}")
        text = reader.at
        while reader.byte():
            pass
        augmentation = self.data[text : reader.at - 1]
        cie = Cie()
        if augmentation.startswith(b"eh"):  # GCC 2
            reader.skip(reader.word_size)
        if version == 4:
            cie.encoding = 4 if reader.byte() == 8 else 3  # The address size, as udata8 or udata4.
            reader.skip(1)
        cie.code_align = reader.uleb()
        cie.data_align = reader.sleb()
        cie.return_column = reader.byte() if version == 1 else reader.uleb()
        cie.signal_frame = b"S" in augmentation
        if augmentation.startswith(b"z"):
            _read_augmentation(reader, augmentation, cie)
        cursor = RowCursor(reader, Fde(0, 1, cie, reader.at, reader.end))
        cursor.next_row()
        cie.rules = cursor.rules
        cie.return_signed = cursor.return_signed
        cie.cfa_register = cursor.cfa_register
        cie.cfa_offset = cursor.cfa_offset
        cie.cfa_expression = cursor.cfa_expression
        return cie


def _start_of(fde: Fde) -> int:
    return fde.start


def _read_augmentation(reader: Reader, augmentation: bytes, cie: Cie) -> None:
    cie.has_augmentation_data = True
    size = reader.uleb()
    reader.at = reader.skip(size)
    end = reader.at + size
    for letter in augmentation[1:].decode("latin-1"):
        if letter == "R":
            cie.encoding = reader.byte()
        elif letter == "L":
            reader.skip(1)
        elif letter == "P":
            reader.pointer(reader.byte())
        elif letter not in "SBG":  # These have no data; of any other we cannot tell how much it has.
            break
    reader.at = end


def eh_frame(elf: Elf) -> FrameTable | None:
    """Returns the file's .eh_frame; without section headers, the one that PT_GNU_EH_FRAME points at."""
    section = elf.section(".eh_frame")
    if section is not None:
        return FrameTable(linked_contents(elf, section), section.vaddr, elf.word_size, elf.big_endian)
    header = elf.segment(PT_GNU_EH_FRAME)
    if header is None or elf.sections or elf.type == ET_REL:
        return None
    data = elf.read_vaddr(header.vaddr, min(header.size, MAX_TABLE_SIZE))
    reader = Reader(".eh_frame_hdr", data, header.vaddr, elf.word_size, elf.big_endian)
    reader.skip(4)
    vaddr = reader.pointer(data[1])
    last = vaddr
    if data[2] != PE_OMIT and data[3] != PE_OMIT:
        for _ in range(reader.number(data[2])):
            reader.pointer(data[3])
            last = max(last, reader.pointer(data[3]))
    size = last - vaddr + 4 + elf.number(elf.read_vaddr(last, 4))
    if size > MAX_TABLE_SIZE:
        raise LimitExceeded(f".eh_frame holds {size:,} bytes; the limit is {MAX_TABLE_SIZE:,}")
    return FrameTable(elf.read_vaddr(vaddr, size), vaddr, elf.word_size, elf.big_endian)


def debug_frame(elf: Elf) -> FrameTable | None:
    section = elf.section(".debug_frame")
    if section is None:
        return None
    return FrameTable(linked_contents(elf, section), 0, elf.word_size, elf.big_endian, True)
