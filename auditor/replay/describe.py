"""Turns a measured recording into its part of a Result, with the notes that a reader needs to trust it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

from unwind_audit.auditor.replay.advice import advice_for
from unwind_audit.auditor.replay.code import Code
from unwind_audit.auditor.replay.measured import Basis, Measured, ObstacleSite, commonest, ranked
from unwind_audit.reports.model import recording as effect
from unwind_audit.text import counted, listed
from unwind_audit.unwind.architecture import named
from unwind_audit.unwind.blame.figures import Figures, Rebuild
from unwind_audit.unwind.blame.outcome import TITLES, Obstacle, Outcome
from unwind_audit.unwind.blame.totals import Mark
from unwind_audit.unwind.walks.kernel import walkers_of

MAX_BLAMED_FUNCTIONS = 10
MAX_REPAIRS = 2000
MAX_FLAME_FRAMES = 120_000  # Summed over the stacks that a Result keeps of one recording.


def describe(
    path: str, measured: Measured, assume_rebuilt: Sequence[str] = (), flames: bool = True
) -> effect.Recording:
    tally, info, basis = measured.tally, measured.info, measured.basis
    counted = _Shares(tally.counted, int).all(assume_rebuilt, basis)
    weighted = None
    if tally.periods_differ:
        weighted = _Shares(tally.weighted, tally.scaled).all(assume_rebuilt, basis)
    figures: dict[str, Any] = {field.name: getattr(counted, field.name) for field in fields(counted)}
    return effect.Recording(
        path=path,
        arch=measured.arch,
        samples=tally.samples,
        **figures,
        weighted=weighted,
        basis=basis,
        kernel_release=info.kernel_release,
        walker=(commonest(tally.walkers) or ("",))[0],
        walkers=() if basis == "inferred" else tuple(_walkers(tally.by_walker)),
        agreement=_agreement(tally.marks),
        sframe=_sframe(tally.marks),
        modules=tuple(sorted(tally.modules, key=lambda module: (module.path, module.build_id or ""))),
        flames=_flames(measured) if flames else effect.Flames(),
        notes=tuple(_notes_on(measured, assume_rebuilt)),
        advice=advice_for(measured),
        event=measured.event,
        dump_size=max(tally.dump_sizes, default=0),
    )


class _Shares:
    """Turns figures into their part of a Result.

    `scale` turns an amount of `figures` into a number of samples.
    """

    def __init__(self, figures: Figures[Code, ObstacleSite], scale: Callable[[int], int]) -> None:
        self._figures = figures
        self._scale = scale

    def all(self, assume_rebuilt: Sequence[str], basis: Basis) -> effect.Weighted:
        figures = self._figures
        repairs = figures.repairs
        steps = [repairs.estimate(assume_rebuilt)] if assume_rebuilt else repairs.plan()
        outcomes = _apportioned((figures.outcomes[outcome] for outcome in Outcome), self._scale)
        return effect.Weighted(
            outcomes=effect.Outcomes(**{name.value: n for name, n in zip(Outcome, outcomes, strict=True)}),
            blame=self._blame(figures.blamed, figures.culprits),
            plan=tuple(effect.Estimate(rebuild=step.rebuild, **self._range(step)) for step in steps),
            ceiling=self._ceiling(repairs.ceiling()) if basis != "none" else None,
            inconclusive=self._shares(figures.inconclusive),
            false_frames=self._scale(figures.false_frames),
            repairs=self._repairs(),
            inference=self._inference() if basis == "inferred" else None,
            whole=self._scale(figures.whole),
            whole_in_default_dump=self._scale(figures.whole_in_default_dump),
            parentless=tuple(
                self._function(*each) for each in ranked(figures.parentless)[:MAX_BLAMED_FUNCTIONS]
            ),
        )

    def _range(self, step: Rebuild) -> dict[str, int]:
        return {"sound_low": self._scale(step.sound_low), "sound_high": self._scale(step.sound_high)}

    def _shares(self, amounts: Mapping[Obstacle, int]) -> tuple[effect.Share, ...]:
        return tuple(
            effect.Share(cause=cause.value, title=TITLES[cause], samples=samples)
            for cause, amount in ranked(amounts)
            if (samples := self._scale(amount))
        )

    def _ceiling(self, step: Rebuild) -> effect.Ceiling:
        figures = self._figures
        prologues = Counter({Obstacle.NEW_PROLOGUE: figures.in_new_prologues.total()})
        unsound, inexact = self._shares(figures.unsound + prologues), self._shares(figures.inexact)
        return effect.Ceiling(**self._range(step), unsound=unsound, inexact=inexact)

    def _inference(self) -> effect.Inference:
        figures = self._figures
        suspects = self._blame(figures.suspected, figures.suspects)
        return effect.Inference(**self._range(figures.repairs.estimate(())), suspects=suspects)

    def _blame(self, by_sources: Counter[frozenset[str]], by_code: Counter[Code]) -> tuple[effect.Blame, ...]:
        amounts: Counter[str] = Counter()
        for sources, amount in by_sources.items():
            amounts.update(dict.fromkeys(sources, amount))
        functions: dict[str, list[effect.BlamedFunction]] = {name: [] for name in amounts}
        for code, amount in ranked(by_code):
            if len(worst := functions[code.source]) < MAX_BLAMED_FUNCTIONS:
                worst.append(self._function(code, amount))
        return tuple(
            effect.Blame(
                name=name,
                samples=self._scale(amount),
                alone=self._scale(by_sources[frozenset([name])]),
                functions=tuple(functions[name]),
            )
            for name, amount in ranked(amounts)
        )

    def _function(self, code: Code, amount: int) -> effect.BlamedFunction:
        samples = self._scale(amount)
        return effect.BlamedFunction(
            name=code.label, module=code.module, verdict=code.verdict.value, samples=samples
        )

    def _repairs(self) -> tuple[effect.Repair, ...]:
        figures, at_risk = self._figures, self._figures.in_new_prologues
        certain, doubtful = figures.certain - at_risk, figures.doubtful + at_risk
        both = {tuple(sorted(names)): amount for names, amount in (certain + doubtful).items()}
        sets = [names for names, _ in ranked(both)[:MAX_REPAIRS]]
        columns = (
            _apportioned((amounts[frozenset(names)] for names in sets), self._scale)
            for amounts in (certain, doubtful)
        )
        return tuple(
            effect.Repair(blockers=names, certain=sure, doubtful=unsure)
            for names, sure, unsure in zip(sets, *columns, strict=True)
        )


def _apportioned(amounts: Iterable[int], scale: Callable[[int], int]) -> list[int]:
    """Rounds the running sum, so that the parts add up to the scaled whole."""
    return [after - before for before, after in pairwise(map(scale, accumulate(amounts, initial=0)))]


def _walkers(counts: Mapping[tuple[str, Outcome], int]) -> Iterator[effect.WalkerOutcomes]:
    for walker in dict.fromkeys(name for name, _ in counts):
        outcomes = {outcome.value: count for (name, outcome), count in counts.items() if name == walker}
        yield effect.WalkerOutcomes(walker=walker, outcomes=effect.Outcomes(**outcomes))


def _agreement(marks: Counter[Mark]) -> effect.Agreement | None:
    equal, prefix, different = (
        marks[Mark.REPLAY_EQUAL],
        marks[Mark.REPLAY_PREFIX],
        marks[Mark.REPLAY_DIFFERENT],
    )
    return (
        effect.Agreement(equal=equal, prefix=prefix, different=different)
        if equal + prefix + different
        else None
    )


def _sframe(marks: Counter[Mark]) -> effect.SframeForecast | None:
    forecast = effect.SframeForecast(whole=marks[Mark.SFRAME_WHOLE], compared=marks[Mark.SFRAME_COMPARED])
    return forecast if marks[Mark.SFRAME_PRESENT] else None


def _flames(measured: Measured) -> effect.Flames:
    frames: dict[effect.Frame, int] = {}

    @cache
    def renumbered(number: int) -> int:
        code = measured.frames[number]
        return frames.setdefault(effect.Frame(name=code.label, module=code.module), len(frames))

    def outermost_first(chain: list[int]) -> tuple[int, ...]:
        return tuple(map(renumbered, reversed(chain)))

    tally, heaviest = measured.tally, measured.stacks
    weights = _apportioned((stack.weight for stack in heaviest), tally.scaled)
    kept, room = [], MAX_FLAME_FRAMES
    for stack, weight in zip(heaviest, weights, strict=True):
        kernel, reference = stack.kernel_and_reference()
        if (room := room - len(kernel) - len(reference)) < 0:
            break
        if kernel or reference:
            kept.append(
                effect.Stack(
                    samples=stack.samples,
                    kernel=outermost_first(kernel),
                    reference=outermost_first(reference),
                    lost=tuple([len(reference) - 1 - index for index in reversed(stack.lost_positions())]),
                    weighted=weight if tally.periods_differ else None,
                )
            )
    kept.sort(key=lambda stack: -stack.samples)
    omitted = tally.samples - sum(stack.samples for stack in kept)
    return effect.Flames(frames=tuple(frames), stacks=tuple(kept), omitted=omitted)


def _notes_on(measured: Measured, assume_rebuilt: Sequence[str]) -> Iterator[str]:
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
            "This recording has no stack dumps, so outcomes are inferred from the code that each chain "
            "passes through. A sample whose chain may have skipped a function counts as inconclusive."
        )
    elif inferred := tally.scaled(tally.weighted.inferred):
        yield (
            f"In {counted(inferred, 'sound sample')} the stack dump could not be unwound to its end, "
            "so the rest of the kernel's chain is judged from the code that it passes through."
        )
