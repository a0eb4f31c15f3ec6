"""Overlaps calls that mostly wait, or that release the GIL."""

import threading
from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue
from typing import TypeVar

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
