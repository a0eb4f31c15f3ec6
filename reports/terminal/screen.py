"""Lays out labelled, wrapped text. It escapes control characters, so names from packages are harmless."""

import sys
import textwrap
from collections.abc import Sequence
from enum import StrEnum

from unwind_audit.reports.content.fixes import split_fix
from unwind_audit.text import printable

DEFAULT_WIDTH = 110
_MIN_WIDTH = 50
_LABEL_WIDTH = 11

# SGR parameters, by label. The label itself always says the same in words.
_STYLES = {
    "PASSED": "1;32",
    "FAILED": "1;31",
    "REGRESSED": "1;31",
    "INCOMPLETE": "1;33",
    "error": "31",
    "warning": "33",
    "caution": "1;33",
    "problem": "1;33",
    "expired": "33",
    "improved": "32",
    "regressed": "31",
    "fix": "32",
    "picture": "1;32",
    "measured": "1",
    "inferred": "3;35",
    "projected": "4;34",
    "estimated": "3;36",
}
_REPEATED = "The same as the fix above."
_DIM = "2"
_BOLD = "1"
# The rows that `-q` keeps.
_ERROR_LABELS = frozenset({"FAILED", "REGRESSED", "INCOMPLETE", "error", "problem", "regressed"})


class Verbosity(StrEnum):
    QUIET = "quiet"
    NORMAL = "normal"
    VERBOSE = "verbose"


class Screen:
    def __init__(
        self, width: int = DEFAULT_WIDTH, colour: bool = False, verbosity: Verbosity = Verbosity.NORMAL
    ) -> None:
        self.verbosity = verbosity
        self.verbose = verbosity is Verbosity.VERBOSE
        self.compact = False  # While this is set, no blank line is added.
        self._width = max(width, _MIN_WIDTH)
        self._colour = colour
        self._lines: list[str] = []
        self._errors: list[str] = []
        self._last_fix = ""

    def gap(self) -> None:
        if self._lines and self._lines[-1] and not self.compact:
            self._lines.append("")

    def heading(self, text: str) -> None:
        self.gap()
        self._lines += [self._styled(line, _BOLD) for line in _wrapped(text, self._width)]

    def row(self, label: str, text: str, wrap: bool = True) -> None:
        """Adds `text` beside a label, or with no label under the row before. Empty text adds nothing."""
        if text and label in _ERROR_LABELS:
            self._errors.append(f"{label}: {printable(text)}")
        for line in _wrapped(text, self._width - _LABEL_WIDTH if wrap else sys.maxsize):
            self._labelled(label, line)
            label = ""

    def rows(self, label: str, texts: Sequence[str], limit: int) -> None:
        """Adds the first `limit` of `texts` under one label, and says how many more there are."""
        if label in _ERROR_LABELS:
            self._errors += (f"{label}: {printable(text)}" for text in texts[1:])
        if len(texts) > limit + 1 and not self.verbose:
            texts = [*texts[:limit], f"and {len(texts) - limit:,} more"]
        for text in texts:
            self.row(label, text)
            label = ""

    def fix(self, text: str, label: str = "fix") -> None:
        """Adds a fix. Its lines to paste start in the first column and are never wrapped."""
        is_repeated, self._last_fix = text == self._last_fix and len(text) > len(_REPEATED), text
        sentence, lines = split_fix(_REPEATED if is_repeated else text)
        self.row(label, sentence)
        if lines:
            self.gap()
            self._lines += (self._styled(printable(line), _BOLD) for line in lines)
            self.gap()

    def table(self, label: str, rows: Sequence[Sequence[str]], align: str) -> None:
        """Adds rows in columns. `align` has `<` or `>` for each column."""
        cells = [[printable(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            padded = (f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True))
            self._labelled(label, "  ".join(padded).rstrip())
            label = ""

    def text(self) -> str:
        return "\n".join(self._lines).rstrip("\n") + "\n" if self._lines else ""

    def errors(self) -> str:
        """Returns only the rows that report an error, each on one line."""
        return "".join(line + "\n" for line in self._errors)

    def _labelled(self, label: str, line: str) -> None:
        padding = " " * max(_LABEL_WIDTH - len(label), 1)
        self._lines.append(self._styled(label, _STYLES.get(label, _DIM)) + padding + line)

    def _styled(self, text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self._colour and text else text


def _wrapped(text: str, width: int) -> list[str]:
    # Paths and flags stay whole, so that they can be copied.
    return textwrap.wrap(printable(text), width, break_long_words=False, break_on_hyphens=False)
