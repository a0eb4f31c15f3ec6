"""Holds what concerns our own process: its environment variables, its threads and its garbage collector."""

import gc
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue
from typing import TypeVar

from unwind_audit.errors import UsageError


def collect_seldom() -> None:
    """A scan makes many objects and few cycles. At Python's default rate, looking for them costs a tenth."""
    gc.set_threshold(200_000, 5, 5)


def skip_last_collection() -> None:
    """Python would otherwise search every object for cycles on its way out."""
    gc.freeze()


def seconds(variable: str, default: float) -> float:
    text = os.environ.get(variable)
    if not text:
        return default
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise UsageError(f"{variable} is {text!r}", "it must be a positive number of seconds")
    return value


T = TypeVar("T")
R = TypeVar("R")


def in_threads(function: Callable[[T], R], items: Sequence[T], count: int) -> Iterator[tuple[T, R]]:
    """In the order in which they end.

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
