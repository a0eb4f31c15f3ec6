"""Advice on memory that the stack dumps lack."""

from collections.abc import Iterator

from unwind_audit.auditor.replay.advice.symptoms import MEND_THE_CHAIN, MOST, SERIOUS, Symptoms, by_code
from unwind_audit.reports.model.recording import Advice
from unwind_audit.unwind.blame.outcome import Obstacle
from unwind_audit.unwind.blame.totals import Mark
from unwind_audit.unwind.perf.sample import LARGEST_DUMP

_CHECK = "stack-dump"
_OTHER_FIELDS = 2048  # Of a sample. They take their share of the largest record.
_OUT_OF_REACH = {
    Obstacle.RED_ZONE: "unwinding {} needs data from below the stack pointer, which no dump holds",
    Obstacle.OTHER_STACK: "the callers of {} lie on another stack, which no dump holds",
}


def of_dumps(evidence: Symptoms) -> Iterator[Advice]:
    yield from _short(evidence)
    yield from _uncopied(evidence)
    for cause, what in _OUT_OF_REACH.items():
        spots = evidence.cuts(cause) | evidence.obstacles(cause)
        if evidence.exceeds(spots.total()):
            what = what.format(evidence.named(by_code(spots)))
            yield evidence.advice(_CHECK, cause, spots.total(), what, _use_the_chain(evidence, cause))


def _short(evidence: Symptoms) -> Iterator[Advice]:
    cause, tally = Obstacle.SHORT_DUMP, evidence.tally
    amount = _amount(evidence, cause)
    if not evidence.exceeds(amount, SERIOUS):
        return
    is_corpus = evidence.measured.is_corpus
    size = max(tally.dump_sizes, default=0)
    if size >= LARGEST_DUMP - _OTHER_FIELDS or tally.marks[Mark.BEYOND_ANY_DUMP] > MOST * tally.scaled(
        amount
    ):
        option = "--dump-size" if is_corpus else "--call-graph"
        fix = f"No dump can be large enough, whatever {option} asks for. {_use_the_chain(evidence, cause)}"
    elif is_corpus:
        fix = f"Record larger dumps: `unwind-audit record --dump-size {LARGEST_DUMP}`."
    else:
        fix = f"Record larger dumps: `perf record --call-graph dwarf,{LARGEST_DUMP}`."
    what = f"the stack is deeper than its dump of {size:,} bytes"
    if cuts := evidence.cuts(cause):
        what += f", which ends in {evidence.named(by_code(cuts))}"
    yield evidence.advice(_CHECK, cause, amount, what, fix)


def _uncopied(evidence: Symptoms) -> Iterator[Advice]:
    cause, marks = Obstacle.UNCOPIED, evidence.tally.marks
    amount, empty = _amount(evidence, cause), marks[Mark.EMPTY_DUMP]
    if empty and empty == marks[Mark.DUMP]:
        fix = "Some old MIPS kernels miscount: try --trust-stack-size, or a newer kernel."
        what = "the kernel marked the stack dump as empty (dyn_size is 0)"
        yield evidence.advice(_CHECK, cause, evidence.figures.total, what, fix)
    elif not evidence.exceeds(amount, SERIOUS):
        return
    elif empty > MOST * evidence.tally.scaled(amount):
        fix = (
            "Dumps fail while the kernel starts a program or faults a page in: record with `-e cpu-clock:u`."
        )
        yield evidence.advice(_CHECK, cause, amount, "the kernel could not copy the stack", fix)
    else:
        what = "the dump ends at a page that is not in memory, such as an untouched part of a large buffer"
        yield evidence.advice(_CHECK, cause, amount, what, _use_the_chain(evidence, cause))


def _amount(evidence: Symptoms, cause: Obstacle) -> int:
    """Either walk may run out: the reference, or our replay of the kernel's."""
    return max(evidence.cuts(cause).total(), evidence.figures.unsound[cause])


def _use_the_chain(evidence: Symptoms, cause: Obstacle) -> str:
    cuts = evidence.cuts(cause)
    unspoilt = sum(evidence.figures.sound_cuts[spot] for spot in cuts) + evidence.figures.inconclusive[cause]
    if unspoilt > MOST * cuts.total():
        return "The kernel's own chain does not depend on the dump: record with `perf record -g`."
    return MEND_THE_CHAIN
