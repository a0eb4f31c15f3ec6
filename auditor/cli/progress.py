"""Progress on standard error: a bar on a terminal, and anywhere a line for each step of a guest."""

import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from unwind_audit.text import printable

if TYPE_CHECKING:
    import rich.progress

    from unwind_audit.auditor.engine import Progress

_DELAY = 0.4  # Seconds. A run that is over by then shows nothing, and does not import rich.
_JOB_WEIGHT = 16 << 10  # A job costs about as much as this many bytes, however small its file.


def terminal_progress() -> "Progress | None":
    if sys.stderr is None:
        return None
    return _Bar() if sys.stderr.isatty() else _Lines()


class _Lines:
    """For a log, in which minutes of silence look like a hang."""

    def start(self, title: str, jobs: int, size: int) -> None: ...

    def advance(self, size: int) -> None: ...

    def finish(self) -> None: ...

    def announce(self, text: str) -> None:
        with suppress(OSError):
            sys.stderr.write(f"{printable(text)}\n")
            sys.stderr.flush()


class _Bar(_Lines):
    def __init__(self) -> None:
        self._display: rich.progress.Progress | None = None

    def start(self, title: str, jobs: int, size: int) -> None:
        self._jobs, self._jobs_done, self._weight_done = jobs, 0, 0
        self._timer = threading.Timer(_DELAY, self._show, (title, size + jobs * _JOB_WEIGHT))
        self._timer.start()

    def advance(self, size: int) -> None:
        self._jobs_done += 1
        self._weight_done += size + _JOB_WEIGHT
        if display := self._display:
            display.update(display.task_ids[0], completed=self._weight_done, count=self._count())

    def finish(self) -> None:
        self._timer.cancel()
        self._timer.join()
        if self._display:
            self._display.stop()
            self._display = None

    def _count(self) -> str:
        return f"{self._jobs_done:,}/{self._jobs:,}"

    def _show(self, title: str, weight: int) -> None:
        from rich import console, progress

        display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[count]}"),
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        display.add_task(title, total=weight, completed=self._weight_done, count=self._count())
        display.start()
        self._display = display
