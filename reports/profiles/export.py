"""Stacks for other people's viewers: folded, or as the text of `perf script`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

from unwind_audit.reports.model.stacks import ExportedSample, StackFrame
from unwind_audit.text import printable

_ONE_WORD = str.maketrans("() ", "[]_")


def folded(samples: Iterable[ExportedSample]) -> Iterator[str]:
    """Each stack with its number of samples, or with the sum of their periods where those differ."""
    weights: Counter[tuple[str, ...]] = Counter()
    periods: set[int] = set()
    for task, frames in samples:
        weights[task.comm or "task", *(frame.name for frame in reversed(frames))] += task.period
        if len(periods) < 2:
            periods.add(task.period)
    unit = periods.pop() if len(periods) == 1 else 1
    lines = (
        (";".join(name.replace(";", ":") for name in stack), weight) for stack, weight in weights.items()
    )
    return (f"{printable(stack)} {weight // unit}\n" for stack, weight in sorted(lines))


def perf_script(samples: Iterable[ExportedSample]) -> Iterator[str]:
    """As `perf script -F comm,pid,tid,time,period,event,ip,sym,dso` writes it."""
    for task, frames in samples:
        # Viewers take a line that begins with a blank for a frame, and with # for a comment.
        comm = printable(task.comm).lstrip("# ") or "task"
        event = "_".join(printable(task.event).split()) or "samples"
        seconds, nanoseconds = divmod(task.time, 10**9)
        when = f"{seconds}.{nanoseconds // 1000:06}"
        head = f"{comm}  {task.pid}/{task.tid}  {when}: {task.period:10} {event}: \n"
        yield "".join([head, *map(_frame_line, frames), "\n"])


@lru_cache(maxsize=1 << 16)
def _frame_line(frame: StackFrame) -> str:
    # Viewers drop a frame whose name begins with a parenthesis, or whose module is not one word.
    name = frame.name.replace("(anonymous namespace)", "{anonymous}")
    module = frame.path.removesuffix(" (deleted)").translate(_ONE_WORD) or "[unknown]"
    return f"\t{frame.address:16x} {printable(name)} ({printable(module)})\n"
