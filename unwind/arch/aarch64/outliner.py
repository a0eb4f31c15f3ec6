"""Recognises the routines into which LLVM's outliner moves straight runs of instructions that repeat.

It runs for -Oz and for Rust's `opt-level = "z"`. The routines lie together after an object's
functions, and work on the registers of whoever branches to them.
"""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.elf.words import little_word
from unwind_audit.unwind.verdicts.function import Function
from unwind_audit.unwind.verdicts.image import Image

LONGEST_ROUTINE: Final = 256  # Bytes.
_PUSH_LINK: Final = 0xF81F0FFE  # str x30,[sp,#-16]!
_POP_LINK: Final = 0xF84107FE  # ldr x30,[sp],#16
_MOVE_FROM_LINK: Final = 0xAA1E03E0  # mov x0,x30
_MOVE_TO_LINK: Final = 0xAA0003FE  # mov x30,x0
_MOVE: Final = 0xAA0003E0
_BL: Final = 0x25
_NEIGHBOURS: Final = 64


def guards_link(before: int, after: int) -> bool:
    """Says whether these instructions around a call save and restore x30, as code without a frame must."""
    if before & ~31 == _MOVE_FROM_LINK:
        return after == _MOVE_TO_LINK | (before & 31) << 16
    return before == _PUSH_LINK and after == _POP_LINK


def is_outlined(image: Image, functions: list[Function], index: int) -> bool:
    """Says whether the function is an outlined routine.

    A routine that makes a call looks like a tiny function without the flag, but for its company.
    """
    words = _straight_words(image, functions[index])
    if functions[index].takes_register:  # A piece of a prologue or an epilogue.
        return bool(words) and not any(map(_saves_fp, words))
    if _PUSH_LINK not in words[:2]:
        return False
    return _borrows(words) or all(_borrower_nearby(image, functions, index, step) for step in (-1, 1))


def _borrower_nearby(image: Image, functions: list[Function], index: int, step: int) -> bool:
    for _ in range(_NEIGHBOURS):
        index += step
        words = _straight_words(image, functions[index]) if 0 <= index < len(functions) else []
        if not words or _borrows(words):
            return bool(words)
    return False


def _straight_words(image: Image, function: Function) -> list[int]:
    """Returns its instructions, if it has no branch before its last and no frame but for x30."""
    if function.size > LONGEST_ROUTINE:
        return []
    code = image.read(function.start, function.size)
    words = [little_word(code, at) for at in range(0, len(code) - 3, 4)]
    for word in words[: len(words) - 1]:
        is_branch = word >> 26 & 7 == 5 and word >> 24 != 0xD5
        is_call = word >> 26 == _BL or word >> 16 == 0xD63F
        makes_frame = word & 0xFF8003FF == 0xD10003FF or word & 0x3BE003E0 == 0x29A003E0  # sub sp; stp with !
        if (is_branch and not is_call) or makes_frame:
            return []
    return words


def _saves_fp(word: int) -> bool:
    is_store = word & 0xFE4003E0 == 0xA80003E0 or word & 0xFEC003E0 == 0xF80003E0  # stp or str, at sp
    return is_store and 29 in (word & 31, word >> 10 & 31)


def _borrows(words: list[int]) -> bool:
    """Says whether they use a register that a function would have to save first: x19 to x29."""
    for word in words:
        is_access = word >> 25 & 5 == 4 and word >> 27 & 7 != 3  # Not of a literal.
        is_sum = word >> 23 & 0x3F == 0x22  # add or sub of an immediate
        if word & 0x7FE0FFE0 == _MOVE & 0x7FFFFFFF:
            registers = (word & 31, word >> 16 & 31)
        elif is_access or is_sum:
            registers = (0 if is_access and word & 1 << 26 else word & 31, word >> 5 & 31)
        else:
            continue
        if 19 <= registers[0] <= 29 or 19 <= registers[1] <= 29:
            return True
    return False
