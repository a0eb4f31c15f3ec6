"""Holds what formats say about a projection. Its ranges include the sampling error already."""

from collections.abc import Sequence

from unwind_audit.frozen import frozen
from unwind_audit.reports.content.figures import sound_range
from unwind_audit.reports.content.recordings import near_the_best, steps
from unwind_audit.reports.model.projection import JointPlan, Projection, SoundRange
from unwind_audit.reports.model.recording import Estimate, Recording
from unwind_audit.reports.model.result import Result
from unwind_audit.text import counted, listed

Study = Recording | Projection  # Either has samples, blame, a plan and flames.

LEAD = (
    "A projected figure runs no code: it checks call paths that were recorded on other builds against the "
    "machine code of these."
)
NO_PLAN = "No rebuild of these packages is expected to gain as much as 2 points."

_WIDE = 0.1


@frozen
class PlanStage:
    """Holds the shares of sound stacks, from 0 to 1, once `added` and all before it are rebuilt."""

    added: list[str]
    shares: list[tuple[float, float]]  # For each workload.

    @property
    def mean(self) -> tuple[float, float]:
        lows, highs = zip(*self.shares, strict=True)
        return sum(lows) / len(lows), sum(highs) / len(highs)

    @property
    def share(self) -> str:
        return sound_range(*self.mean, 1)


@frozen
class ProjectedPlan:
    """Holds the projections of one architecture, and the plan across them."""

    arch: str
    projections: list[Projection]
    stages: list[PlanStage]  # The first is the tree as it is, and adds nothing.

    @property
    def subject(self) -> str:
        """Returns what the mean of a stage is a share of."""
        if len(self.projections) == 1:
            return name(self.projections[0])
        return f"the mean of {counted(len(self.projections), 'workload')}"

    @property
    def main_stages(self) -> list[PlanStage]:
        """Returns the stages that bring nearly all of the gain."""
        return self.stages[1 : 1 + near_the_best([sum(stage.mean) / 2 for stage in self.stages])]

    @property
    def main_rebuilds(self) -> list[str]:
        return [name for stage in self.main_stages for name in stage.added]

    @property
    def foremost(self) -> "ProjectedPlan":
        """Returns the plan for a headline: that of the user's own recording, if there is one."""
        return next((outlook([each]) for each in self.projections if not each.bundled), self)

    @property
    def most_telling(self) -> Projection | None:
        """Returns the projection to draw first, which is the one that is surest to lose most."""
        drawable = (each for each in self.foremost.projections if each.flames.stacks)
        return min(drawable, key=lambda each: _shares(each, each)[1], default=None)


def outlooks(result: Result) -> list[ProjectedPlan]:
    """Returns a plan for each architecture, unless all of its workloads were measured too."""
    measured = {(each.arch, each.workload) for each in result.recordings}
    arches = dict.fromkeys(p.arch for p in result.projections if (p.arch, p.name) not in measured)
    return [outlook([p for p in result.projections if p.arch == arch], result.joint_plans) for arch in arches]


def outlook(projections: list[Projection], joint_plans: Sequence[JointPlan] = ()) -> ProjectedPlan:
    arch, names = projections[0].arch, tuple(each.name for each in projections)
    stages = [PlanStage([], [_shares(each, each) for each in projections])]
    joint = next((plan for plan in joint_plans if (plan.arch, plan.projections) == (arch, names)), None)
    if joint:
        stages += (
            PlanStage(added, list(map(_shares, step.sound, projections)))
            for added, step in steps(joint.steps)
            if len(step.sound) == len(projections)
        )
    elif len(projections) == 1:
        stages += (
            PlanStage(added, [_shares(step, *projections)]) for added, step in steps(projections[0].plan)
        )
    return ProjectedPlan(arch, projections, stages)


def _shares(sound: Projection | Estimate | SoundRange, projection: Projection) -> tuple[float, float]:
    samples = projection.samples or 1
    return sound.sound_low / samples, sound.sound_high / samples


def own_recordings(result: Result) -> list[Recording]:
    """Returns the recordings of the audited builds. Any other advises only through its projection."""
    return [each for each in result.recordings if not each.other_builds]


def name(projection: Projection) -> str:
    return projection.title or projection.name


def sound_share(projection: Projection) -> str:
    return sound_range(projection.sound_low, projection.sound_high, projection.samples)


def claim(projection: Projection) -> str:
    """Returns a line such as `journalctl --verify: 0% to 3% sound; rebuild systemd, glibc and zstd`."""
    parts = [f"{name(projection)}: {sound_share(projection)} sound"]
    if rebuild := outlook([projection]).main_rebuilds:
        parts.append(f"rebuild {listed(rebuild, 3)}")
    return "; ".join(filter(None, (*parts, doubt(projection))))


def doubt(projection: Projection) -> str:
    """Returns the main reason for a wide range. Binaries that were not audited are always named."""
    if projection.absent:
        return absent_binaries(projection, 2)
    low, high = _shares(projection, projection)
    return f"in doubt: {projection.uncertain[0].title}" if projection.uncertain and high - low > _WIDE else ""


def absent_binaries(projection: Projection, limit: int) -> str:
    """Returns a clause that names the binaries which the workload runs and the inputs do not have."""
    noun, verb = ("binary", "was") if len(projection.absent) == 1 else ("binaries", "were")
    return f"the {noun} {listed(projection.absent, limit)} {verb} not audited"


def today(outlook: ProjectedPlan) -> str:
    return f"On {outlook.arch}, {outlook.stages[0].share} of stacks are sound for {outlook.subject}."


def promise(outlook: ProjectedPlan) -> str:
    """Returns the best of the plan in one sentence."""
    share = outlook.main_stages[-1].share
    return f"Rebuild {listed(outlook.main_rebuilds)}, and {share} of stacks are sound for {outlook.subject}."


def origin(projections: Sequence[Projection]) -> str:
    """Says where the call paths of the bundled workloads were recorded."""
    places = dict.fromkeys(each.recorded_on for each in projections if each.bundled and each.recorded_on)
    if not places:
        return ""
    return (
        f"The bundled call paths were recorded in an emulated guest of {listed(list(places))}, so their "
        "shares are of instructions, not of time."
    )
