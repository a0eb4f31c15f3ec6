"""Turns the totals of a recording into its part of a Result."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from unwind_audit.auditor.replay.options import ReplayOptions
from unwind_audit.reports.model import recording as effect
from unwind_audit.text import counted
from unwind_audit.unwind.architecture import named
from unwind_audit.unwind.blame.counts import OutcomeCounts
from unwind_audit.unwind.blame.flames import Stacks
from unwind_audit.unwind.blame.judgement import verdict_of
from unwind_audit.unwind.blame.outcome import TITLES, Obstacle
from unwind_audit.unwind.blame.plan import Rebuild
from unwind_audit.unwind.blame.totals import RecordingTotals
from unwind_audit.unwind.elf.symbols import demangled
from unwind_audit.unwind.perf.recording import RecordingInfo
from unwind_audit.unwind.walks.kernel import walkers_of
from unwind_audit.unwind.walks.module import is_generated
from unwind_audit.unwind.walks.sites import Locator, Site

MAX_BLAMED_FUNCTIONS = 10
MAX_FLAME_FRAMES = 120_000  # Summed over the stacks that a Result keeps of one recording.
_MAX_NAMED_MODULES = 5

T = TypeVar("T")


def describe(
    path: str, info: RecordingInfo, totals: RecordingTotals, locator: Locator, options: ReplayOptions
) -> effect.Recording:
    counts, repairs = totals.counts, totals.counts.repairs()
    walker = _commonest(totals.walkers)
    basis: Any = _commonest({b: n for b, n in totals.bases.items() if b != "none"}) or "none"
    steps = [repairs.estimate(options.assume_rebuilt)] if options.assume_rebuilt else repairs.plan()
    modules = _modules(locator)
    return effect.Recording(
        path=path,
        arch=_commonest(totals.arches) or info.machine or "unknown",
        samples=counts.samples,
        outcomes=_outcomes(counts),
        blame=_blame(counts),
        plan=tuple(
            effect.Estimate(rebuild=s.rebuild, sound_low=s.sound_low, sound_high=s.sound_high) for s in steps
        ),
        ceiling=_ceiling(counts, repairs.ceiling()) if basis != "none" else None,
        basis=basis,
        inconclusive=_shares(counts.inconclusive),
        kernel_release=info.kernel_release,
        walker=walker.name if walker else "",
        walkers=tuple(
            effect.WalkerOutcomes(walker=name, outcomes=_outcomes(replayed))
            for name, replayed in totals.by_walker.items()
            if basis != "inferred"
        ),
        agreement=_agreement(totals),
        sframe=effect.SframeForecast(whole=totals.sframe_whole, compared=totals.sframe_compared)
        if totals.saw_sframe
        else None,
        modules=modules,
        flames=_flames(totals.stacks, counts.samples),
        notes=(*_kernel_notes(info, totals), *_input_notes(info, counts, modules, basis, options)),
    )


def frame_name(site: Site) -> str:
    if site.module is None:
        return site.name or ("[generated code]" if site.is_generated else "[unknown]")
    if name := site.name:
        return demangled(name)
    if site.is_stub:
        return "[plt]"
    if site.is_signal_trampoline:
        return "[signal]"
    return f"[{module_name(site)}+{site.function.start:#x}]" if site.function else f"[{module_name(site)}]"


def module_name(site: Site) -> str:
    return site.mapping.path.rpartition("/")[2].strip("[]") if site.mapping else ""


def _commonest(counts: Mapping[T, int]) -> T | None:
    return max(counts, key=counts.__getitem__, default=None)


def _outcomes(counts: OutcomeCounts) -> effect.Outcomes:
    return effect.Outcomes(**{outcome.value: count for outcome, count in counts.outcomes.items()})


def _shares(counts: Mapping[Obstacle, int]) -> tuple[effect.Share, ...]:
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return tuple(
        effect.Share(cause=cause.value, title=TITLES[cause], samples=count) for cause, count in ranked
    )


def _ceiling(counts: OutcomeCounts, step: Rebuild) -> effect.Ceiling:
    return effect.Ceiling(
        sound_low=step.sound_low,
        sound_high=step.sound_high,
        unsound=_shares(counts.unsound),
        inexact=_shares(counts.inexact),
    )


def _agreement(totals: RecordingTotals) -> effect.Agreement | None:
    if not totals.equal + totals.prefix + totals.different:
        return None
    return effect.Agreement(equal=totals.equal, prefix=totals.prefix, different=totals.different)


def _blame(counts: OutcomeCounts) -> tuple[effect.Blame, ...]:
    samples: Counter[str] = Counter()
    for sources, count in counts.blamed.items():
        samples.update(dict.fromkeys(sources, count))
    functions: dict[str, list[effect.BlamedFunction]] = {name: [] for name in samples}
    for culprit in sorted(counts.culprits.values(), key=lambda culprit: -culprit.samples):
        if len(worst := functions[culprit.source]) < MAX_BLAMED_FUNCTIONS:
            site = culprit.site
            worst.append(
                effect.BlamedFunction(
                    name=frame_name(site),
                    module=module_name(site),
                    verdict=verdict_of(site).value,
                    samples=culprit.samples,
                )
            )
    return tuple(
        effect.Blame(
            name=name,
            samples=count,
            alone=counts.blamed.get(frozenset([name]), 0),
            functions=tuple(functions[name]),
        )
        for name, count in sorted(samples.items(), key=lambda item: (-item[1], item[0]))
    )


def _modules(locator: Locator) -> tuple[effect.RecordedModule, ...]:
    found = {
        effect.RecordedModule(
            path=file.path,
            build_id=module.identity.build_id if module else file.build_id,
            matched_by="nothing"
            if not module
            else "path"
            if module.identity.matched_by == "path"
            else "build-id",
            package=module.identity.package if module else None,
        )
        for file, module in locator.modules.items()
        if not is_generated(file.path)
    }
    return tuple(sorted(found, key=lambda module: (module.path, module.build_id or "")))


def _flames(stacks: Stacks, samples: int) -> effect.Flames:
    frames: dict[effect.Frame, int] = {}
    numbers: dict[int, int] = {}

    def outermost_first(chain: tuple[int, ...]) -> tuple[int, ...]:
        for number in chain:
            if number not in numbers:
                site = stacks.frames[number]
                frame = effect.Frame(name=frame_name(site), module=module_name(site))
                numbers[number] = frames.setdefault(frame, len(frames))
        return tuple(numbers[number] for number in reversed(chain))

    kept, room = [], MAX_FLAME_FRAMES
    for stack in stacks.most_common():
        kernel, reference = stack.key
        if (room := room - len(kernel) - len(reference)) < 0:
            break
        if kernel or reference:
            positions = tuple(len(reference) - 1 - index for index in reversed(stack.lost))
            kept.append(
                effect.Stack(
                    samples=stack.samples,
                    kernel=outermost_first(kernel),
                    reference=outermost_first(reference),
                    lost=positions,
                )
            )
    return effect.Flames(
        frames=tuple(frames), stacks=tuple(kept), omitted=samples - sum(s.samples for s in kept)
    )


def _kernel_notes(info: RecordingInfo, totals: RecordingTotals) -> Iterator[str]:
    yield from (walker.defect for walker in totals.walkers if walker.defect)
    if Obstacle.UNKNOWN_ARCHITECTURE in totals.counts.inconclusive:
        yield f"Samples were only counted: the architecture {info.machine or '(not recorded)'} is unknown."
    if Obstacle.NO_WALKER in totals.counts.inconclusive and (arch := named(_commonest(totals.arches) or "")):
        kernel = f"Linux {info.kernel_release}" if walkers_of(arch) else "Linux"
        yield f"{kernel} has no user-stack walker on {arch.name}, so no build flag can give it stacks."


def _input_notes(
    info: RecordingInfo,
    counts: OutcomeCounts,
    modules: tuple[effect.RecordedModule, ...],
    basis: str,
    options: ReplayOptions,
) -> Iterator[str]:
    if basis == "inferred":
        yield (
            "This recording has no stack dumps, so outcomes are inferred from the verdicts of the functions "
            "in each chain. A function that a chain skipped cannot be seen. `unwind-audit record` measures."
        )
    if 5 * counts.unsound.get(Obstacle.SHORT_DUMP, 0) > counts.samples:
        yield (
            "Many stacks are deeper than their dumps, which leaves samples unjudged and estimates wide. "
            "Record larger dumps: `perf record --call-graph dwarf,65528`."
        )
    if info.lost_records:
        yield f"The recorder lost {counted(info.lost_records, 'record')}, which may have included mappings."
    if by_path := [module.path for module in modules if module.matched_by == "path"]:
        yield f"Matched by path, because the recording has no build-id for them: {_some(by_path)}."
    blamed = frozenset[str]().union(*counts.blamed)
    if idle := [name for name in options.assume_rebuilt if name not in blamed]:
        yield f"Assumed rebuilt, but no source package of that name blocks a sample: {_some(idle)}."


def _some(names: list[str]) -> str:
    more = len(names) - _MAX_NAMED_MODULES
    return ", ".join(names[:_MAX_NAMED_MODULES]) + (f" and {more:,} more" if more > 0 else "")
