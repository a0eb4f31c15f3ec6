"""Holds what concerns our own process: its signals, environment variables, threads and garbage collector."""

import fcntl
import gc
import math
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue
from typing import TypeVar

from unwind_audit.errors import UsageError


class Terminated(KeyboardInterrupt):
    """Reports SIGTERM or SIGHUP as an exception, so that temporary files are removed on the way out."""

    def __init__(self, number: int) -> None:
        self.number = number


def raise_on_termination() -> None:
    """Makes the first SIGTERM or SIGHUP raise `Terminated`. A signal that `nohup` ignores stays ignored."""
    numbers = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) is not signal.SIG_IGN]

    def terminate(number: int, frame: object) -> None:
        for each in numbers:  # A second signal would cut the removal short.
            signal.signal(each, signal.SIG_IGN)
        raise Terminated(number)

    for number in numbers:
        signal.signal(number, terminate)


def signal_when_closed(reader: int, number: int) -> None:
    """Has the kernel signal this process once no other holds the writing end of this pipe."""
    fcntl.fcntl(reader, fcntl.F_SETSIG, number)
    fcntl.fcntl(reader, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(reader, fcntl.F_SETFL, fcntl.fcntl(reader, fcntl.F_GETFL) | os.O_ASYNC)


def collect_seldom() -> None:
    """Makes the garbage collector run seldom. At Python's default rate, it takes a tenth of a scan's time."""
    gc.set_threshold(200_000, 5, 5)


def skip_last_collection() -> None:
    """Spares Python its search of every object for cycles on the way out."""
    gc.freeze()


def seconds(variable: str, default: float) -> float:
    return positive_number(variable, default, "seconds")


def positive_number(variable: str, default: float, unit: str) -> float:
    """Returns the value of an environment variable, which worker processes have too."""
    text = os.environ.get(variable)
    if not text:
        return default
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise UsageError(f"{variable} is {text!r}", f"it must be a positive number of {unit}")
    return value


T = TypeVar("T")
R = TypeVar("R")


def in_threads(function: Callable[[T], R], items: Sequence[T], count: int) -> Iterator[tuple[T, R]]:
    """Yields each item with what `function` returns for it, in the order in which the calls end.

    ThreadPoolExecutor would not do: Python waits for its threads at exit, so Ctrl-C would wait for a server.
    """
    waiting = list(reversed(items))
    ended: SimpleQueue[tuple[T, R] | BaseException] = SimpleQueue()

    def work() -> None:
        while True:
            try:
                item = waiting.pop()
            except IndexError:
                return
            try:
                ended.put((item, function(item)))
            except BaseException as error:
                ended.put(error)

    try:
        for _ in range(min(count, len(items))):
            threading.Thread(target=work, daemon=True).start()
        for _ in items:
            if isinstance(outcome := ended.get(), BaseException):
                raise outcome
            yield outcome
    finally:
        waiting.clear()
