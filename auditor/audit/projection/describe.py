"""Turns forecasts into their part of a Result."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeVar

from unwind_audit.auditor.audit.projection.matching import Match, is_same_build
from unwind_audit.reports.model import recording as effect
from unwind_audit.reports.model.projection import (
    JointPlan,
    JointStep,
    MatchedModule,
    Projection,
    SoundRange,
)
from unwind_audit.sampling import with_sampling_error
from unwind_audit.unwind.blame.outcome import TITLES, Obstacle
from unwind_audit.unwind.blame.plan import rebuild_order
from unwind_audit.unwind.elf.symbols import demangled
from unwind_audit.unwind.projection.forecast import Forecast, joint_order
from unwind_audit.unwind.projection.paths import NO_MODULE, CallPaths
from unwind_audit.unwind.projection.prospects import DOUBT_TITLES, Doubt, Loss

MAX_BLAMED_FUNCTIONS = 5
MAX_FLAME_FRAMES = 12_000  # Summed over the stacks that a Result keeps of one projection.

_Cause = TypeVar("_Cause", bound=Obstacle | Doubt)


def describe(
    name: str, arch: str, forecast: Forecast, matches: Sequence[Match], assumed: tuple[str, ...]
) -> Projection:
    paths = forecast.paths
    low, high = _sound(forecast, ())
    ranked = sorted(range(len(matches)), key=lambda number: -paths.through([number]))
    steps = [assumed] if assumed else rebuild_order(forecast.gains())
    return Projection(
        name=name,
        arch=arch,
        samples=paths.samples,
        sound_low=low,
        sound_high=high,
        blame=_blame(forecast),
        plan=tuple(_estimate(forecast, rebuild) for rebuild in steps),
        absent=tuple(dict.fromkeys(filter(None, (matches[number].absent for number in ranked)))),
        uncertain=_shares(paths, forecast.uncertain),
        unsound=_shares(paths, forecast.unsound),
        modules=tuple(
            MatchedModule(
                name=paths.modules[number].name,
                path=home.facts.path,
                package=home.package,
                same_build=is_same_build(paths.modules[number], home),
            )
            for number in ranked
            for home in matches[number].homes
        ),
        flames=_flames(forecast),
    )


def joint_plan(arch: str, forecasts: Mapping[str, Forecast], assumed: tuple[str, ...]) -> JointPlan:
    def step(rebuild: tuple[str, ...]) -> JointStep:
        ranges = (_sound(forecast, rebuild) for forecast in forecasts.values())
        return JointStep(
            rebuild=rebuild, sound=tuple(SoundRange(sound_low=low, sound_high=high) for low, high in ranges)
        )

    order = [assumed] if assumed else joint_order(forecasts.values())
    return JointPlan(arch=arch, projections=tuple(forecasts), steps=tuple(map(step, order)))


def _sound(forecast: Forecast, rebuild: tuple[str, ...]) -> tuple[int, int]:
    return with_sampling_error(*forecast.sound(rebuild), forecast.paths.samples)


def _estimate(forecast: Forecast, rebuild: tuple[str, ...]) -> effect.Estimate:
    low, high = _sound(forecast, rebuild)
    return effect.Estimate(rebuild=rebuild, sound_low=low, sound_high=high)


def _shares(paths: CallPaths, weights: Counter[_Cause]) -> tuple[effect.Share, ...]:
    titles: dict[Obstacle | Doubt, str] = dict([*TITLES.items(), *DOUBT_TITLES.items()])
    return tuple(
        effect.Share(cause=cause.value, title=titles[cause], samples=paths.in_samples(weight))
        for cause, weight in weights.most_common()
    )


def _blame(forecast: Forecast) -> tuple[effect.Blame, ...]:
    paths = forecast.paths
    weights: Counter[str] = Counter()
    for sources, weight in forecast.blamed.items():
        weights.update(dict.fromkeys(sources, weight))
    functions: dict[str, list[effect.BlamedFunction]] = {name: [] for name in weights}
    for (source, number), weight in sorted(forecast.culprits.items(), key=lambda item: (-item[1], item[0])):
        if paths.frames[number].name and len(worst := functions[source]) < MAX_BLAMED_FUNCTIONS:
            frame = _frame(paths, number)
            verdict = "skips" if forecast.effect(number, False).loss is Loss.CALLER else "breaks"
            worst.append(
                effect.BlamedFunction(
                    name=frame.name, module=frame.module, verdict=verdict, samples=paths.in_samples(weight)
                )
            )
    return tuple(
        effect.Blame(
            name=name,
            samples=paths.in_samples(weight),
            alone=paths.in_samples(forecast.blamed[frozenset([name])]),
            functions=tuple(functions[name]),
        )
        for name, weight in sorted(weights.items(), key=lambda item: (-item[1], item[0]))
    )


def _frame(paths: CallPaths, number: int) -> effect.Frame:
    frame = paths.frames[number]
    module = "" if frame.module == NO_MODULE else paths.modules[frame.module].name
    return effect.Frame(name=demangled(frame.name) or f"[{module or 'unknown'}]", module=module)


def _flames(forecast: Forecast) -> effect.Flames:
    paths = forecast.paths
    numbers: dict[effect.Frame, int] = {}
    weights: Counter[tuple[tuple[int, ...], tuple[int, ...]]] = Counter()
    room = MAX_FLAME_FRAMES
    for path, weight in paths.weights.items():  # The heaviest come first.
        if path.frames and (room := room - len(path.frames)) >= 0:
            chain = (numbers.setdefault(_frame(paths, n), len(numbers)) for n in reversed(path.frames))
            seen = (len(path.frames) - 1 - position for position in reversed(forecast.kernel_chain(path)))
            weights[tuple(chain), tuple(seen)] += weight
    stacks = tuple(
        effect.Stack(
            samples=samples,
            kernel=tuple(reference[position] for position in seen),
            reference=reference,
            lost=tuple(position for position in range(len(reference)) if position not in seen),
        )
        for (reference, seen), weight in weights.most_common()
        if (samples := paths.in_samples(weight))
    )
    omitted = max(paths.samples - sum(stack.samples for stack in stacks), 0)
    return effect.Flames(frames=tuple(numbers), stacks=stacks, omitted=omitted)
