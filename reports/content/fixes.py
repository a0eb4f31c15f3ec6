"""Separates the sentence of a fix from its lines to paste, so that a format can show those as a block."""

from typing import NamedTuple


class Fix(NamedTuple):
    sentence: str
    lines: tuple[str, ...]


def split_fix(fix: str) -> Fix:
    """Splits a fix. Each line after its first is one line to paste, written in backquotes."""
    sentence, *lines = fix.split("\n")
    return Fix(sentence, tuple(line.strip("`") for line in lines))
