"""Defines a table and its kinds of cell. A cell's type says how each format should set it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from unwind_audit.frozen import frozen
from unwind_audit.reports.content.figures import percent, sound_range
from unwind_audit.text import listed

_NAMES = 8


class Code(str):
    """Marks a path, a symbol or a command."""


class Prose(str):
    """Marks sentences that have `code` in backquotes."""


class SourceNames(str):
    """Names source packages, which a format may link to their findings."""

    names: Sequence[str]

    def __new__(cls, *names: str) -> "SourceNames":
        cell = super().__new__(cls, listed(names, _NAMES))
        cell.names = names
        return cell


class StatusWord(str):
    """Marks a word such as `improved`, which a format may show as a badge."""


class Address(str):
    """Marks a text that a format may link, if it is a URL."""


@frozen
class Figure:
    text: str
    value: float  # To sort by.


Cell = str | int | Figure

BLANK = Figure("", 0)


@frozen
class Table:
    """Holds a table whose rows are made on demand, since a format may have room for few of them."""

    head: tuple[str, ...]
    items: Sequence[Any]
    row: Callable[[Any], Sequence[Cell]]

    def rows(self) -> Iterator[Sequence[Cell]]:
        return map(self.row, self.items)

    def first(self, count: int) -> "Table":
        """Returns a table of only the first `count` rows."""
        return Table(self.head, self.items[:count], self.row)

    def numeric(self) -> list[bool]:
        """Returns for each column whether it holds numbers."""
        return [not isinstance(cell, str) for cell in self.row(self.items[0])]


def without_empty_columns(head: Sequence[str], rows: Sequence[Sequence[Cell]]) -> Table:
    columns = [each for each in range(len(head)) if any(plain(row[each]) for row in rows)]
    return Table(tuple(head[each] for each in columns), rows, lambda row: [row[each] for each in columns])


def plain(cell: Cell) -> str:
    if isinstance(cell, Figure):
        return cell.text
    return f"{cell:,}" if isinstance(cell, int) else cell


def share(part: int, whole: int) -> Figure:
    return Figure(percent(part, whole), part / (whole or 1))


def share_range(low: float, high: float, whole: float) -> Figure:
    return Figure(sound_range(low, high, whole), (low + high) / 2 / (whole or 1))
