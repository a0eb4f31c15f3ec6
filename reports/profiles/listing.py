"""A sample's three chains, as text or as a line of JSON."""

import json

from unwind_audit.reports.model.stacks import ListedSample, StackFrame, Walk
from unwind_audit.text import printable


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
