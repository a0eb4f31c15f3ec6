"""Writes single samples for `stacks`: all three chains as text or JSON, or one chain for a viewer."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

from unwind_audit.reports.model.stacks import INLINED, ExportedSample, ListedSample, StackFrame, Walk
from unwind_audit.text import printable

_ONE_WORD = str.maketrans("() ", "[]_")


def folded(samples: Iterable[ExportedSample]) -> Iterator[str]:
    """Yields each stack with its number of samples, or with the sum of their periods where those differ."""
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
    """Yields each sample as `perf script -F comm,pid,tid,time,period,event,ip,sym,dso` writes it."""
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
    module = INLINED if INLINED in frame.marks else module
    return f"\t{frame.address:16x} {printable(name)} ({printable(module)})\n"


def jsonl(sample: ListedSample) -> str:
    task = sample.task
    line = {
        "pid": task.pid,
        "tid": task.tid,
        "time": task.time,
        "event": task.event,
        "period": task.period,
        "recorded": _addresses(sample.recorded),
        "replayed": _addresses(sample.replayed),
        "replayed_stop": sample.replayed and sample.replayed.stop,
        "reference": _addresses(sample.reference),
        "reference_stop": sample.reference and sample.reference.stop,
        "outcome": sample.outcome,
        "blame": sample.blame,
        "cause": sample.cause,
    }
    return json.dumps(line) + "\n"


def text(sample: ListedSample) -> str:
    task, recorded, replayed, reference = sample.task, sample.recorded, sample.replayed, sample.reference
    event = f", {task.event}" if task.event else ""
    lines = [
        f"{task.comm or 'task'} {task.pid}/{task.tid}{event} at {task.time / 1e9:.6f}: {_verdict(sample)}"
    ]
    if recorded and recorded.frames:
        lines += ["  recorded", *map(_frame, recorded.frames)]
    if replayed and recorded and replayed.frames == recorded.frames:
        lines.append("  replayed: the same")
    elif replayed:
        lines += [f"  replayed, to {replayed.stop}", *map(_frame, replayed.frames)]
    if reference:
        lines += [f"  reference, to {reference.stop}", *map(_frame, reference.frames)]
    return "\n".join(map(printable, lines)) + "\n\n"


def _addresses(walk: Walk | None) -> list[str] | None:
    return None if walk is None else [hex(frame.address) for frame in walk.frames]


def _verdict(sample: ListedSample) -> str:
    reasons = [f"{', '.join(sample.blame)} built without the flag"] if sample.blame else []
    reasons += filter(None, (sample.cause_title, "inferred" if sample.inferred else ""))
    return sample.outcome + (f" ({'; '.join(reasons)})" if reasons else "")


def _frame(frame: StackFrame) -> str:
    module = f" ({frame.path.rpartition('/')[2].strip('[]')})" if frame.path else ""
    marks = f"  <- {', '.join(frame.marks)}" if frame.marks else ""
    return f"    {frame.address:16x}  {frame.name}{module}{marks}"
