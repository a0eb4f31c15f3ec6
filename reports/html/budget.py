"""Sets how much of a page each part may take, so that a whole distribution's report still opens."""

from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")
Text = TypeVar("Text", bound=str)

# Bytes.
FILE = 5_000_000
SPARE = 200_000  # For the filters, and for the note of what was left out.
PAGE = 400_000  # Of --html-dir.
SOURCE_ROOMS = (FILE, 300_000, 60_000)  # For one source package: the most that lets all of them fit.
MATRIX = 200_000
OUTCOMES = 350_000
FLAMES = 1_400_000
FOLDED_FLAMES = 1_200_000
PLAN = 200_000
PROBLEMS = 150_000
CHANGES = 4_000_000
TABLE = 120_000
CARD_TABLE = 20_000
OPTIONS = 5_000  # For the source files of one finding.

# Counts.
ARCHITECTURES = 24
NAMED_PROBLEMS = 3  # Beside the verdict, or under one source package.
UNFOLDED_ROWS = 10  # Of a table whose first rows matter most.
UNFOLDED_NAMES = 200
FINDINGS_OF_A_FIX = 3  # On the board of a mass rebuild.
FUNCTIONS = 12  # Of one finding.
FUNCTION_LENGTH = 160
FEWEST_BOXES = 150  # In a flame graph that shares its room with many others.


def size_of(markup: str) -> int:
    return len(markup.encode())


def within(room: int, items: Iterable[Item], render: Callable[..., Text], *arguments: object) -> list[Text]:
    """Returns `render(item, *arguments)` for the first of `items` that fit in `room` bytes."""
    fitting = []
    for item in items:
        markup = render(item, *arguments)
        room -= size_of(markup)
        if room < 0:
            break
        fitting.append(markup)
    return fitting
