"""Shows progress on standard error: a bar on a terminal, and anywhere a line for each step of a guest."""

import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from unwind_audit.auditor.cli.terminal import is_quiet
from unwind_audit.text import printable

if TYPE_CHECKING:
    from unwind_audit.auditor.engine import Progress

_JOB_WEIGHT = 16 << 10  # A job costs about as much as this many bytes, however small its file.
_REDRAW_SECONDS = 0.1
_ERASE_LINE = "\r\x1b[K"


def terminal_progress() -> "Progress | None":
    if sys.stderr is None or is_quiet():
        return None
    return _Bar() if sys.stderr.isatty() else _Lines()


class _Lines:
    """Prints a guest's steps alone. In a log, minutes of silence would look like a hang."""

    def start(self, title: str, jobs: int, size: int) -> None: ...

    def advance(self, size: int) -> None: ...

    def finish(self) -> None: ...

    def announce(self, text: str) -> None:
        _write(f"{printable(text)}\n")


class _Bar(_Lines):
    """Draws a bar that grows with the bytes read, and erases it at the end."""

    def start(self, title: str, jobs: int, size: int) -> None:
        self._jobs_done = self._undrawn_weight = 0
        self._drawn_at = time.monotonic()
        self._bar: Any = click.progressbar(  # Its class is private to click.
            length=size + jobs * _JOB_WEIGHT,
            label=title,
            item_show_func=lambda _: f"{self._jobs_done:,}/{jobs:,}",
            width=24,
            file=sys.stderr,
        )
        self._bar.render_progress()

    def advance(self, size: int) -> None:
        self._jobs_done += 1
        self._undrawn_weight += size + _JOB_WEIGHT
        if (now := time.monotonic()) - self._drawn_at >= _REDRAW_SECONDS:
            self._bar.update(self._undrawn_weight)
            self._drawn_at, self._undrawn_weight = now, 0

    def finish(self) -> None:
        _write(f"{_ERASE_LINE}\x1b[?25h")  # click has hidden the cursor.


def _write(text: str) -> None:
    with suppress(OSError):
        sys.stderr.write(text)
        sys.stderr.flush()
