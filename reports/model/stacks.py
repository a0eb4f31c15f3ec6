"""Describes single samples, as `stacks` prints them. They are no part of a Result."""

from collections.abc import Sequence
from typing import NamedTuple


class SampleHeader(NamedTuple):
    """Says who was running when a sample was taken, and what the sample stands for."""

    comm: str
    pid: int
    tid: int
    time: int  # In nanoseconds.
    event: str
    period: int


class StackFrame(NamedTuple):
    address: int
    name: str = ""
    path: str = ""  # Of the mapping, if there is one.
    marks: tuple[str, ...] = ()


CUT = StackFrame(0, "[stack cut]")  # The outermost frame of an exported stack that reaches no root.
INLINED = "inlined"  # The mark of a call that the compiler inlined into the next frame.


class Walk(NamedTuple):
    frames: Sequence[StackFrame]  # Innermost first.
    stop: str = ""


class ListedSample(NamedTuple):
    """Holds all three chains of a sample, and its outcome."""

    task: SampleHeader
    recorded: Walk | None
    replayed: Walk | None
    reference: Walk | None
    outcome: str
    blame: Sequence[str]
    cause: str | None
    cause_title: str
    inferred: bool


class ExportedSample(NamedTuple):
    """Holds one chain of a sample, for a viewer."""

    task: SampleHeader
    frames: Sequence[StackFrame]  # Innermost first.
