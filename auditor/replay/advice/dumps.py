"""Gives advice on memory that the stack dumps do not hold."""

from collections.abc import Iterator

from unwind_audit.auditor.replay.advice.symptoms import (
    MEND_THE_CHAIN,
    MOST,
    NOTICEABLE,
    SERIOUS,
    Symptoms,
    by_code,
)
from unwind_audit.reports.model.doctor import NO_DUMPS
from unwind_audit.reports.model.recording import Advice
from unwind_audit.unwind.blame.outcome import Obstacle
from unwind_audit.unwind.blame.totals import Mark
from unwind_audit.unwind.perf.sample import LARGEST_DUMP
from unwind_audit.unwind.verdicts.toolchain import Toolchain

_CHECK = "stack-dump"
_OTHER_FIELDS = 2048  # Of a sample. They take their share of the largest record.
_OUT_OF_REACH = {
    Obstacle.RED_ZONE: "unwinding {} needs data from below the stack pointer, which no dump holds",
    Obstacle.OTHER_STACK: "the callers of {} lie on another stack, which no dump holds",
}


def of_dumps(symptoms: Symptoms) -> Iterator[Advice]:
    yield from _short(symptoms)
    yield from _uncopied(symptoms)
    for cause, what in _OUT_OF_REACH.items():
        sites = symptoms.cuts(cause) | symptoms.obstacles(cause)
        if symptoms.exceeds(sites.total()):
            what = what.format(symptoms.named(by_code(sites)))
            yield symptoms.advice(_CHECK, cause, sites.total(), what, _use_the_chain(symptoms, cause))


def offer_dumps(symptoms: Symptoms, check: str) -> Iterator[Advice]:
    """Offers stack dumps once, to a recording that has none, if they would get further in most samples."""
    figures, tally = symptoms.figures, symptoms.tally
    may_meet_jit = tally.marks[Mark.BESIDE_GENERATED_CODE] > NOTICEABLE * tally.samples
    if symptoms.has_dumps or may_meet_jit or symptoms.exceeds(tally.generated.total()):
        return
    # C that Go calls runs on another stack than its Go callers, and no dump holds both.
    is_called_by_go = tally.under_cgo > 0
    passed = stuck = 0
    for code, amount in (figures.culprits + figures.suspects + figures.parentless).items():
        if code.has_table and not is_called_by_go and code.toolchain is not Toolchain.GO:
            passed += amount
        else:
            stuck += amount
    for site, amount in figures.obstacles.items():
        if site.dump_leads_on and not is_called_by_go and site.cause is not Obstacle.DEPTH_LIMIT:
            passed += amount
        else:
            stuck += amount
    if passed > stuck and symptoms.exceeds(passed):
        amount = min(passed, figures.total - figures.sound + figures.parentless.total())
        fix = (
            "Stack dumps show these frames with no rebuild. Record with them, and draw the flame graph:\n"
            f"`perf record --call-graph dwarf,{LARGEST_DUMP} -- COMMAND`\n"
            "`unwind-audit stacks perf.data -o flame.html`"
        )
        what = "frames are missing that a stack dump would hold"
        yield symptoms.advice(check, NO_DUMPS, amount, what, fix)


def _short(symptoms: Symptoms) -> Iterator[Advice]:
    cause, tally = Obstacle.SHORT_DUMP, symptoms.tally
    amount = _amount(symptoms, cause)
    if not symptoms.exceeds(amount, SERIOUS):
        return
    is_corpus = symptoms.measured.is_corpus
    size = max(tally.dump_sizes, default=0)
    if size >= LARGEST_DUMP - _OTHER_FIELDS or tally.marks[Mark.BEYOND_ANY_DUMP] > MOST * tally.scaled(
        amount
    ):
        option = "--dump-size" if is_corpus else "--call-graph"
        fix = f"No dump can be large enough, whatever {option} asks for. {_use_the_chain(symptoms, cause)}"
    elif is_corpus:
        fix = f"Record larger dumps: `unwind-audit record --dump-size {LARGEST_DUMP}`."
    else:
        fix = f"Record larger dumps: `perf record --call-graph dwarf,{LARGEST_DUMP}`."
    what = f"the stack is deeper than its dump of {size:,} bytes"
    if cuts := symptoms.cuts(cause):
        what += f", which ends in {symptoms.named(by_code(cuts))}"
    yield symptoms.advice(_CHECK, cause, amount, what, fix)


def _uncopied(symptoms: Symptoms) -> Iterator[Advice]:
    cause, marks = Obstacle.UNCOPIED, symptoms.tally.marks
    amount, empty = _amount(symptoms, cause), marks[Mark.EMPTY_DUMP]
    if empty and empty == marks[Mark.DUMP]:
        fix = "Some old MIPS kernels miscount: try --trust-stack-size, or a newer kernel."
        what = "the kernel marked the stack dump as empty (dyn_size is 0)"
        yield symptoms.advice(_CHECK, cause, symptoms.figures.total, what, fix)
    elif not symptoms.exceeds(amount, SERIOUS):
        return
    elif empty > MOST * symptoms.tally.scaled(amount):
        fix = (
            "Dumps fail while the kernel starts a program or faults a page in: record with `-e cpu-clock:u`."
        )
        yield symptoms.advice(_CHECK, cause, amount, "the kernel could not copy the stack", fix)
    else:
        what = "the dump ends at a page that is not in memory, such as an untouched part of a large buffer"
        yield symptoms.advice(_CHECK, cause, amount, what, _use_the_chain(symptoms, cause))


def _amount(symptoms: Symptoms, cause: Obstacle) -> int:
    """Returns what the cause costs the reference walk or our replay, whichever is more."""
    return max(symptoms.cuts(cause).total(), symptoms.figures.unsound[cause])


def _use_the_chain(symptoms: Symptoms, cause: Obstacle) -> str:
    cuts = symptoms.cuts(cause)
    sound = sum(symptoms.figures.sound_cuts[site] for site in cuts) + symptoms.figures.inconclusive[cause]
    if sound > MOST * cuts.total():
        return symptoms.use_the_chain()
    return MEND_THE_CHAIN
