"""Joins the samples of two events that fire together, one with a stack dump and one with the kernel's chain.

perf never asks the kernel for both in one event. A guest therefore records a group of two clocks with the
same period. Their timers expire in one interrupt, so both samples show the same state of the task.
"""

from collections.abc import Iterable, Iterator, Sequence

from unwind_audit.unwind.perf.events import CALLCHAIN, STACK_USER, Event
from unwind_audit.unwind.perf.sample import Sample


def are_twins(events: Sequence[Event]) -> bool:
    """Tells whether the events are one clock with dumps, and then the same clock with chains."""
    sampled = [event for event in events if event.name != "dummy"]
    kinds = [(event.name, event.fields & (CALLCHAIN | STACK_USER)) for event in sampled]
    expected = [("cpu-clock", CALLCHAIN | STACK_USER), ("cpu-clock", CALLCHAIN)]
    return kinds == expected and sampled[0].period == sampled[1].period > 1


def joined(samples: Iterable[Sample]) -> Iterator[Sample]:
    """Yields the samples with dumps. Each has the chain of its twin, unless the task ran between the two."""
    waiting: Sample | None = None
    for sample in samples:
        has_dump = bool(sample.registers)
        if waiting is not None:
            if not has_dump and (sample.tid, sample.ip) == (waiting.tid, waiting.ip):
                waiting.user_chain = sample.user_chain
            yield waiting
        waiting = sample if has_dump else None
    if waiting is not None:
        yield waiting
