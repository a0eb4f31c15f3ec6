"""What a reader must know to trust the figures of a recording."""

from collections.abc import Iterator, Sequence

from unwind_audit.auditor.replay.measured import Measured
from unwind_audit.text import counted, listed
from unwind_audit.unwind.architecture import named
from unwind_audit.unwind.blame.outcome import Obstacle
from unwind_audit.unwind.walks.kernel import walkers_of


def notes_on(measured: Measured, assume_rebuilt: Sequence[str]) -> Iterator[str]:
    yield from _of_the_kernel(measured)
    yield from measured.choice_notes
    yield from _of_the_method(measured)
    info, tally = measured.info, measured.tally
    if info.lost_records:
        yield f"The recorder lost {counted(info.lost_records, 'record')}, which may have included mappings."
    if by_path := sorted(module.path for module in tally.modules if module.matched_by == "path"):
        yield f"Matched by path, because the recording has no build-id for them: {listed(by_path)}."
    blamed = frozenset[str]().union(*tally.counted.blamed)
    if idle := [name for name in assume_rebuilt if name not in blamed]:
        yield f"Assumed rebuilt, but no source package of that name blocks a sample: {listed(idle)}."


def _of_the_kernel(measured: Measured) -> Iterator[str]:
    info, inconclusive = measured.info, measured.tally.counted.inconclusive
    yield from sorted(defect for _, defect in measured.tally.walkers if defect)
    if inconclusive[Obstacle.UNKNOWN_ARCHITECTURE]:
        yield f"Samples were only counted: the architecture {info.machine or '(not recorded)'} is unknown."
    if inconclusive[Obstacle.NO_WALKER] and (arch := named(measured.arch)):
        kernel = f"Linux {info.kernel_release}" if walkers_of(arch) else "Linux"
        yield f"{kernel} has no user-stack walker on {arch.name}, so no build flag can give it stacks."


def _of_the_method(measured: Measured) -> Iterator[str]:
    tally = measured.tally
    if tally.periods_differ:
        yield (
            f"The periods of the samples differ, from {min(tally.periods):,} to {max(tally.periods):,}, "
            "so each counts by its period, and the figures are scaled to the number of samples."
        )
    if measured.basis == "inferred":
        yield (
            "This recording has no stack dumps, so outcomes are inferred from the verdicts of the functions "
            "in each chain. A function that a chain skipped cannot be seen."
        )
    elif inferred := tally.scaled(tally.weighted.inferred):
        yield (
            f"In {counted(inferred, 'sound sample')} the stack dump could not be unwound to its end, "
            "so the rest of the kernel's chain is judged by inference, which cannot see a skipped function."
        )
