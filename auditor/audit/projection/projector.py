"""Projects recordings of other builds, and the shipped workloads, onto the audited binaries."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from unwind_audit.auditor.audit.projection.matching import Matcher, ModuleMatch, is_same_build
from unwind_audit.auditor.audit.projection.tree import AuditedBinaries, Candidate
from unwind_audit.auditor.inputs.refs import Ref
from unwind_audit.auditor.store.call_paths import Bundled, file_of
from unwind_audit.auditor.store.disk_table import PackageTable
from unwind_audit.errors import UnreadableInput
from unwind_audit.reports.model import recording as effect
from unwind_audit.reports.model.projection import JointPlan, JointStep, MatchedModule, Projection, SoundRange
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Problem
from unwind_audit.rules.facts.code import CodeFacts
from unwind_audit.sampling import with_sampling_error
from unwind_audit.unwind.architecture import Architecture, named
from unwind_audit.unwind.blame.figures import rebuild_order
from unwind_audit.unwind.blame.outcome import TITLES, Obstacle
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.elf.symbols import demangled
from unwind_audit.unwind.projection.forecast import Forecast, joint_order
from unwind_audit.unwind.projection.frame_effects import DOUBT_TITLES, Doubt, Loss, MatchedBinary
from unwind_audit.unwind.projection.functions import FunctionGroup, FunctionKind
from unwind_audit.unwind.projection.paths import NO_MODULE, CallPaths, loaded, ported
from unwind_audit.unwind.verdicts.chain import Thresholds, chain_of
from unwind_audit.unwind.verdicts.function import Origin, Verdict
from unwind_audit.unwind.walks.kernel import walker_for
from unwind_audit.unwind.walks.walker import Walker

MAX_BLAMED_FUNCTIONS = 5
MAX_FLAME_FRAMES = 12_000  # Summed over the stacks that a Result keeps of one projection.

_Cause = TypeVar("_Cause", bound=Obstacle | Doubt)


def describe(
    name: str, arch: str, forecast: Forecast, matches: Sequence[ModuleMatch], assumed: tuple[str, ...]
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


class FunctionReader:
    """Gives a binary's verdicts by name.

    The scan keeps them for the modules of the bundled call paths. Any other binary is read again.
    """

    def __init__(self, packages: PackageTable, refs: Mapping[str, Ref]) -> None:
        self.problems: list[Problem] = []
        self._packages = packages
        self._refs = refs
        self._read: dict[Candidate, tuple[FunctionGroup, ...]] = {}

    def __call__(self, candidate: Candidate) -> tuple[FunctionGroup, ...]:
        if candidate not in self._read:
            code = candidate.facts.code
            self._read[candidate] = code.functions or self._judged_again(candidate) or _without_names(code)
        return self._read[candidate]

    def _judged_again(self, candidate: Candidate) -> tuple[FunctionGroup, ...]:
        from unwind_audit.auditor.scan.code.facts import code_facts  # Slow to import, and seldom needed.

        facts = candidate.facts
        debug_files = [
            (package.input, file.path)
            for package in (self._packages.with_build_id(facts.build_id) if facts.build_id else ())
            for file in package.debug_files
            if file.build_id == facts.build_id and package.input in self._refs
        ]
        if candidate.input not in self._refs:
            return ()
        try:
            files = [self._elf(*member) for member in [(candidate.input, facts.path), *debug_files[:1]]]
            return code_facts(*files, by_name=True).functions
        except UnreadableInput as error:
            self.problems.append(Problem(input=candidate.input, message=error.message, hint=error.hint))
            return ()

    def _elf(self, input: str, path: str) -> Elf:
        from unwind_audit.auditor.scan.reading import extract

        return Elf(extract(self._refs[input], [path])[path])


def _without_names(code: CodeFacts) -> tuple[FunctionGroup, ...]:
    tally = code.tally
    counts = {
        FunctionKind(Verdict.KEEPS): tally.keeps,
        FunctionKind(Verdict.SKIPS): tally.skips,
        FunctionKind(Verdict.BREAKS): tally.breaks,
        FunctionKind(Verdict.LEAF): tally.leaf,
        FunctionKind(Verdict.BREAKS, Origin.ASSEMBLY): code.assembly.count,
    }
    return tuple(FunctionGroup(kind, count) for kind, count in counts.items())


# A recording is still one of these builds if no more of it than this passes through others, as through the
# shell that started the program.
_STRAY_SHARE = 0.02


class Projector:
    def __init__(self, tree: AuditedBinaries, functions: FunctionReader, assumed: tuple[str, ...]) -> None:
        self.projections: list[Projection] = []
        self._tree = tree
        self._functions = functions
        self._assumed = tuple(dict.fromkeys(assumed))
        self._forecasts: dict[str, dict[str, Forecast]] = {}  # By architecture and name.

    def add_recording(self, recording: Recording, paths: CallPaths) -> Recording:
        """Projects a recording of other builds, and returns it marked as such and without its own advice."""
        matcher = Matcher(paths, self._tree, recording.arch, self._functions)
        others, walker = matcher.of_other_builds(), _walker(recording.arch)
        if walker is None or paths.through(others) <= _STRAY_SHARE:
            return recording
        self.projections.append(self._project(recording.path, walker.arch, paths, matcher))
        names = tuple(sorted({paths.modules[number].name for number in others}))
        return replace(recording, other_builds=names, plan=(), advice=())

    def add_workload(self, workload: Bundled, arch: str) -> None:
        walker = _walker(arch)
        if walker is None:
            return
        origin = workload.origin_for(arch)
        paths = loaded(file_of(workload.name, origin).read_bytes())
        if origin != arch:
            paths = ported(paths, walker.may_stop_in_leaves)
        matcher = Matcher(paths, self._tree, arch, self._functions)
        self.projections.append(
            replace(
                self._project(workload.name, walker.arch, paths, matcher),
                bundled=True,
                title=workload.title,
                recorded_on=f"{workload.recorded_on[origin]} ({origin})",
            )
        )

    def joint_plans(self) -> tuple[JointPlan, ...]:
        return tuple(
            joint_plan(arch, forecasts, self._assumed)
            for arch, forecasts in sorted(self._forecasts.items())
            if len(forecasts) > 1
        )

    def _project(self, name: str, arch: Architecture, paths: CallPaths, matcher: Matcher) -> Projection:
        matches = [matcher.match(number) for number in range(len(paths.modules))]
        builds = [
            [
                MatchedBinary(
                    home.source,
                    chain_of(home.facts.code.tally, Thresholds()),
                    self._functions(home),
                    module,
                    matcher.names(number),
                    proven=match.proven,
                    same_build=is_same_build(module, home),
                    needs_flags=bool(arch.flags),
                )
                for home in match.homes
            ]
            for number, (module, match) in enumerate(zip(paths.modules, matches, strict=True))
        ]
        forecast = self._forecasts.setdefault(arch.name, {})[name] = Forecast(paths, builds)
        return describe(name, arch.name, forecast, matches, self._assumed)


def _walker(arch: str) -> Walker | None:
    """Returns the newest kernel's walker."""
    architecture = named(arch)
    return walker_for(architecture) if architecture else None
