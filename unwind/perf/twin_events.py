"""Joins the samples of two events that fire together, one with a stack dump and one with the kernel's chain.

perf never asks the kernel for both in one event. A guest therefore records a group of two clocks with the
same period. Where their timers expire in one interrupt, both samples show the same state of the task. Context
switches shift the timers against each other, so either can come first, and some samples have no twin.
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
    """Yields the samples with dumps, each with the chain of its twin if it has one."""
    waiting: Sample | None = None
    for sample in samples:
        if waiting is not None and _are_one_state(waiting, sample):
            dump, chain = (waiting, sample) if waiting.registers else (sample, waiting)
            dump.user_chain, waiting = chain.user_chain, None
            yield dump
            continue
        if waiting is not None and waiting.registers:
            yield waiting
        waiting = sample
    if waiting is not None and waiting.registers:
        yield waiting


def _are_one_state(first: Sample, second: Sample) -> bool:
    is_one_of_each = bool(first.registers) != bool(second.registers)
    is_same_place = (first.tid, first.ip) == (second.tid, second.ip)
    return is_one_of_each and is_same_place and second.time - first.time < first.period // 2
