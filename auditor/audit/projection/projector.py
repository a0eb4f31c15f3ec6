"""Projects the user's recordings of other builds, and the shipped workloads, onto the audited tree."""

from dataclasses import replace

from unwind_audit.auditor.audit.projection.describe import describe, joint_plan
from unwind_audit.auditor.audit.projection.functions import FunctionReader
from unwind_audit.auditor.audit.projection.matching import Matcher, is_same_build
from unwind_audit.auditor.audit.projection.tree import Tree
from unwind_audit.auditor.store.call_paths import Bundled, file_of
from unwind_audit.reports.model.projection import JointPlan, Projection
from unwind_audit.reports.model.recording import Recording
from unwind_audit.unwind.architecture import Architecture, named
from unwind_audit.unwind.projection.forecast import Forecast
from unwind_audit.unwind.projection.paths import CallPaths, ported
from unwind_audit.unwind.projection.prospects import Build
from unwind_audit.unwind.projection.stored import loaded
from unwind_audit.unwind.verdicts.chain import Thresholds, chain_of
from unwind_audit.unwind.walks.kernel import walker_for
from unwind_audit.unwind.walks.walker import Walker

# A recording is still one of these builds if no more of it than this passes through others, as through the
# shell that started the program.
_STRAY_SHARE = 0.02


class Projector:
    def __init__(self, tree: Tree, functions: FunctionReader, assumed: tuple[str, ...]) -> None:
        self.projections: list[Projection] = []
        self._tree = tree
        self._functions = functions
        self._assumed = tuple(dict.fromkeys(assumed))
        self._forecasts: dict[str, dict[str, Forecast]] = {}  # By architecture and name.

    def add_recording(self, recording: Recording, paths: CallPaths) -> Recording:
        """If it is of other builds, it comes back marked as such, and without advice of its own."""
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
                Build(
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
    """The newest kernel's."""
    architecture = named(arch)
    return walker_for(architecture) if architecture else None
