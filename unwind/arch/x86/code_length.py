"""Finds the length of an x86 instruction, and where its opcode is. The tests compare it with iced-x86."""

# Hot: compiled by mypyc.

from __future__ import annotations

from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:  # Machine integers when compiled: several times as fast, and these numbers are small.
    from mypy_extensions import i64

# `decode` packs its answer:  REX << 12 | opcode map << 8 | offset of the opcode << 4 | length
LENGTH: Final = 0xF
UNDECODED: Final = 0xE01  # One byte, in no opcode map.
HIGH_RM: Final = 0x100 << 12  # With REX2: the register in ModRM.rm or the opcode is one of r16 to r31.
HIGH_REG: Final = 0x400 << 12  # So is that in ModRM.reg.
MAP_0F: Final = 1
MAP_OTHER: Final = 2

# What follows an opcode. The low three bits are the size of the immediate.
_MODRM: Final = 8
_SHRINKS: Final = 16  # The immediate has 2 bytes fewer after the prefix 66.
_PREFIX: Final = 32
_SPECIAL: Final = 64
_SHAPES: Final = {
    ".": 0,
    "b": 1,
    "w": 2,
    "e": 3,  # enter
    "j": 4,
    "z": 4 | _SHRINKS,
    "f": 6 | _SHRINKS,  # A far pointer.
    "m": _MODRM,
    "B": _MODRM | 1,
    "Z": _MODRM | 4 | _SHRINKS,
    "p": _PREFIX,
    "*": _SPECIAL,
    "x": _SPECIAL | 7,  # Invalid.
}
_INVALID: Final = _SPECIAL | 7


def _shapes(rows: str) -> bytes:
    return bytes([_SHAPES[letter] for letter in "".join(rows.split())])


_ONE_BYTE_32: Final = _shapes("""
    mmmmbz..mmmmbz.*  mmmmbz..mmmmbz..  mmmmbzp.mmmmbzp.  mmmmbzp.mmmmbzp.
    ................  ................  ..*mppppzZbB....  bbbbbbbbbbbbbbbb
    BZBBmmmmmmmmmmm*  ..........f.....  ****....bz......  bbbbbbbbzzzzzzzz
    BBw.**BZe.w..b..  mmmmbb..mmmmmmmm  bbbbbbbbzzfb....  p.pp..**......mm""")
_ONE_BYTE_64: Final = _shapes("""
    mmmmbzxxmmmmbzx*  mmmmbzxxmmmmbzxx  mmmmbzpxmmmmbzpx  mmmmbzpxmmmmbzpx
    pppppppppppppppp  ................  xx*mppppzZbB....  bbbbbbbbbbbbbbbb
    BZxBmmmmmmmmmmm*  ..........x.....  ****....bz......  bbbbbbbb********
    BBw.**BZe.w..bx.  mmmmx*x.mmmmmmmm  bbbbbbbbjjxb....  p.pp..**......mm""")
_TWO_BYTE: Final = _shapes("""
    mmmmx.....x.xm.B  mmmmmmmmmmmmmmmm  bbbbxxxxmmmmmmmm  ......x.*x*xxxxx
    mmmmmmmmmmmmmmmm  mmmmmmmmmmmmmmmm  mmmmmmmmmmmmmmmm  BBBBmmm.mmxxmmmm
    zzzzzzzzzzzzzzzz  mmmmmmmmmmmmmmmm  ...mBmmm...mBmmm  mmmmmmmmmmBmmmmm
    mmBmBBBm........  mmmmmmmmmmmmmmmm  mmmmmmmmmmmmmmmm  mmmmmmmmmmmmmmmm""")
# The size of a ModRM byte with its SIB byte and displacement.
_OPERAND: Final = bytes(
    [1 + (0, 1, 4, 0)[n >> 6] + (n < 0xC0 and n & 7 == 4) + 4 * (n & 0xC7 == 5) for n in range(256)]
)


def _plain_shapes() -> bytes:
    """Returns the shapes for `decode`, by  64-bit mode << 10 | REX.W << 9 | escape 0F << 8 | opcode."""
    moves = [_ONE_BYTE_64[:0xB8] + bytes([mov]) * 8 + _ONE_BYTE_64[0xC0:] for mov in (4, _SPECIAL)]
    return b"".join([one_byte + _TWO_BYTE for one_byte in (_ONE_BYTE_32, _ONE_BYTE_32, moves[0], moves[1])])


_PLAIN: Final = _plain_shapes()


def decode(code: bytes, start: i64, wide: bool) -> i64:
    """Returns the instruction's shape, packed. `code` must go on for 32 bytes after `start`.

    Most instructions have no prefix but REX. They are decoded by arithmetic, since the processor could not
    predict branches on their bytes.
    """
    first: i64 = code[start]
    mode: i64 = 1 if wide else 0
    has_rex = (first >> 4 ^ 4) - 1 >> 8 & mode
    rex = first & -has_rex
    escape: i64 = code[start + has_rex]
    space = (escape ^ 0x0F) - 1 >> 8 & 1
    at = start + has_rex + space
    shape: i64 = _PLAIN[mode << 10 | (rex & 8) << 6 | space << 8 | code[at]]
    if shape & (_SPECIAL | _PREFIX):
        return _decode_any(code, start, wide)
    modrm: i64 = code[at + 1]
    no_base = (modrm & 0xC7 ^ 4 | code[at + 2] & 7 ^ 5) - 1 >> 8 & 4  # A SIB byte that asks for 4 more.
    operand = _OPERAND[modrm] + no_base & -(shape >> 3 & 1)
    return rex << 12 | space << 8 | (at - start) << 4 | at - start + 1 + (shape & 7) + operand


def _decode_any(code: bytes, start: i64, wide: bool) -> i64:
    shapes = _ONE_BYTE_64 if wide else _ONE_BYTE_32
    at = start
    rex: i64 = 0
    short_operand = short_address = False
    opcode: i64 = code[at]
    shape: i64 = shapes[opcode]
    while shape == _PREFIX:
        rex = 0
        if opcode & 0xF0 == 0x40:
            rex = opcode
        short_operand = short_operand or opcode == 0x66
        short_address = short_address or opcode == 0x67
        at += 1
        if at - start > 14:
            return UNDECODED
        opcode = code[at]
        shape = shapes[opcode]
    space: i64 = 0
    if shape & _SPECIAL:
        if opcode == 0xD5 and wide:  # REX2: its payload has the REX bits and chooses the map.
            rex = 0x40 | code[at + 1] & 0xF | (code[at + 1] & 0x50) << 4
            space = code[at + 1] >> 7
            at += 2
            shape = _TWO_BYTE[code[at]] if space else shapes[code[at]]
        elif opcode == 0x0F:
            at += 1
            space = MAP_0F
            shape = _TWO_BYTE[code[at]]
            if shape == _SPECIAL:
                space = MAP_OTHER
                shape = _MODRM | (1 if code[at] == 0x3A else 0)
                at += 1
            elif wide and code[at] & 0xF0 == 0x80:
                shape = 4
            elif code[at] == 0x78 and (
                short_operand or (at > start + 1 and code[start] == 0xF2)
            ):  # extrq, insertq
                shape = _MODRM | 2
        elif _is_vector_prefix(opcode, code[at + 1], wide):
            shape = _vector_shape(code, at)
            at += 2 if opcode == 0xC5 else 4 if opcode == 0x62 else 3
            space = MAP_OTHER
        if shape == _SPECIAL and not space:
            opcode = code[at]
            if 0xA0 <= opcode <= 0xA3:
                size = (8 if wide else 4) >> (1 if short_address else 0)
                return _packed(start, at, at + 1 + size, space, rex)
            if 0xB8 <= opcode <= 0xBF and rex & 8:
                return _packed(start, at, at + 9, space, rex)
            shape = _irregular_shape(opcode, code[at + 1])
        if shape & (_SPECIAL | _PREFIX):
            return UNDECODED
    end = at + 1 + (shape & 7)
    if short_operand and shape & _SHRINKS and not rex & 8:
        end -= 2
    if shape & _MODRM:
        modrm: i64 = code[at + 1]
        if short_address and not wide:
            end += 3 if modrm >> 6 == 2 or modrm & 0xC7 == 6 else 2 if modrm >> 6 == 1 else 1
        else:
            end += _OPERAND[modrm] + (4 if modrm & 0xC7 == 4 and code[at + 2] & 7 == 5 else 0)
    return _packed(start, at, end, space, rex)


def _packed(start: i64, opcode_at: i64, end: i64, space: i64, rex: i64) -> i64:
    if end - start > 15:
        return UNDECODED
    return rex << 12 | space << 8 | (opcode_at - start) << 4 | end - start


def _irregular_shape(opcode: i64, modrm: i64) -> i64:
    if opcode == 0xF6:  # Of these groups, only `test` has an immediate.
        return _MODRM | (0 if modrm & 0x30 else 1)
    if opcode == 0xF7:
        return _MODRM | (0 if modrm & 0x30 else 4 | _SHRINKS)
    return 4 | _SHRINKS if 0xB8 <= opcode <= 0xBF else _MODRM


def _is_vector_prefix(opcode: i64, following: i64, wide: bool) -> bool:
    """Says whether the opcode begins a vector prefix.

    VEX, EVEX and XOP took over encodings of les, lds, bound and pop.
    """
    if opcode == 0x8F:
        return following & 0x18 != 0
    return opcode in (0xC4, 0xC5, 0x62) and (wide or following >= 0xC0)


def _vector_shape(code: bytes, at: i64) -> i64:
    prefix = code[at]
    space = 1 if prefix == 0xC5 else code[at + 1] & (7 if prefix == 0x62 else 0x1F)
    opcode = code[at + (2 if prefix == 0xC5 else 4 if prefix == 0x62 else 3)]
    if space == 1:
        return 0 if opcode == 0x77 else _MODRM | (1 if _TWO_BYTE[opcode] == _MODRM | 1 else 0)
    if space == 4 and prefix == 0x62:  # APX: the integer instructions again.
        shape = _irregular_shape(opcode, code[at + 5]) if opcode in (0xF6, 0xF7) else _ONE_BYTE_64[opcode]
        size = 1 if opcode in (0x24, 0x2C) else shape & 7 if shape & _MODRM else 0
        return _MODRM | (2 if size == 4 and code[at + 2] & 0x83 == 1 else size)
    if space in (3, 8):
        return _MODRM | 1
    if space in (7, 10):
        return _MODRM | 4
    return _MODRM if space in (2, 5, 6, 9) else _INVALID
