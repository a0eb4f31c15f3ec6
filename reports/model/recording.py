"""Defines the part of a Result that comes from recorded samples. It never holds the bytes of a stack dump."""

from dataclasses import fields, replace
from typing import Literal

from unwind_audit.frozen import frozen
from unwind_audit.reports.model.cost import CostForecast


@frozen(kw_only=True)
class Outcomes:
    """Holds the measured counts of samples."""

    exact: int = 0
    near: int = 0
    gaps: int = 0
    broken: int = 0
    inconclusive: int = 0

    @property
    def sound(self) -> int:
        return self.exact + self.near


@frozen(kw_only=True)
class Share:
    """Counts the samples that have one cause."""

    cause: str
    title: str
    samples: int


@frozen(kw_only=True)
class BlamedFunction:
    name: str
    module: str
    verdict: str
    samples: int


@frozen(kw_only=True)
class Blame:
    """Names a source package, or a file where no package is known, whose code lost frames for
    want of a flag.
    """

    name: str
    samples: int
    alone: int = 0  # Samples in which nothing else lost frames for want of a flag.
    functions: tuple[BlamedFunction, ...] = ()  # The worst few.


@frozen(kw_only=True)
class Inference:
    """Gives the range that holds the number of sound samples, in a recording without stack dumps."""

    sound_low: int
    sound_high: int
    suspects: tuple[Blame, ...] = ()  # Their code may have lost frames where the chain cannot show it.


@frozen(kw_only=True)
class Estimate:
    """Estimates how many samples would be sound with all of `rebuild` rebuilt."""

    rebuild: tuple[str, ...]
    sound_low: int
    sound_high: int


@frozen(kw_only=True)
class Repair:
    """Counts the unsound samples that rebuilding all of `blockers` would repair, and no fewer packages."""

    blockers: tuple[str, ...]
    certain: int = 0
    doubtful: int = 0


@frozen(kw_only=True)
class Ceiling:
    """Estimates a rebuild of everything, and says what would still stand in the way."""

    sound_low: int
    sound_high: int
    unsound: tuple[Share, ...] = ()  # Why the other samples would not be sound.
    inexact: tuple[Share, ...] = ()  # Why samples that are sound today are `near` and not `exact`.


@frozen(kw_only=True)
class Agreement:
    """Compares our replay with the kernel's own chain, over the samples that have both."""

    equal: int
    prefix: int  # Equal until the replay left the dump.
    different: int


@frozen(kw_only=True)
class WalkerOutcomes:
    """Holds the outcomes of the same samples, replayed under one variant of the kernel's walker."""

    walker: str
    outcomes: Outcomes


@frozen(kw_only=True)
class SframeForecast:
    """Says what a kernel that read .sframe would get. No released kernel does."""

    whole: int
    compared: int


@frozen(kw_only=True)
class RecordedModule:
    """Describes a mapped file that a stack passed through."""

    path: str
    build_id: str | None
    matched_by: Literal["build-id", "path", "nothing"]
    package: str | None = None


@frozen(kw_only=True)
class Frame:
    name: str  # Demangled; `[unknown]` for an address in no function.
    module: str = ""  # The file's base name.


@frozen(kw_only=True)
class Stack:
    """Counts samples with equal chains. A chain is indices into `Flames.frames`, outermost first."""

    samples: int
    kernel: tuple[int, ...]
    reference: tuple[int, ...]  # Empty without stack dumps.
    lost: tuple[int, ...] = ()  # Positions in `reference` that the kernel's chain lacks.
    weighted: int | None = None  # `samples`, on the scale of `Weighted`.


@frozen(kw_only=True)
class Flames:
    frames: tuple[Frame, ...] = ()
    stacks: tuple[Stack, ...] = ()  # Most samples first.
    omitted: int = 0  # Samples whose stacks were too rare to keep.


@frozen(kw_only=True)
class Advice:
    """Gives one reason why stacks are not whole, and what to do about it. `doctor` gives the same."""

    check: str  # The check of `doctor` that it belongs to.
    cause: str
    samples: int  # Weighted, where periods differ.
    message: str
    fix: str
    module: str = ""  # The path of the binary that needs a rebuild, as it was mapped.


@frozen(kw_only=True)
class Weighted:
    """Holds a recording's figures with each sample counted by its period, scaled to the number of samples."""

    outcomes: Outcomes
    blame: tuple[Blame, ...] = ()
    plan: tuple[Estimate, ...] = ()
    ceiling: Ceiling | None = None
    inconclusive: tuple[Share, ...] = ()
    false_frames: int = 0
    repairs: tuple[Repair, ...] = ()
    inference: Inference | None = None
    whole: int = 0
    whole_in_default_dump: int = 0
    parentless: tuple[BlamedFunction, ...] = ()


@frozen(kw_only=True)
class Recording:
    path: str
    arch: str
    samples: int
    outcomes: Outcomes
    blame: tuple[Blame, ...] = ()  # Most samples first.
    plan: tuple[Estimate, ...] = ()  # Each step's `rebuild` includes the earlier ones.
    ceiling: Ceiling | None = None
    # Which chain was judged: the kernel's own, our replay of its walker, or the kernel's with no
    # reference, by inference from the verdicts of its functions.
    basis: Literal["recorded", "replayed", "inferred", "none"] = "none"
    inconclusive: tuple[Share, ...] = ()
    kernel_release: str = ""
    walker: str = ""
    walkers: tuple[WalkerOutcomes, ...] = ()
    agreement: Agreement | None = None
    sframe: SframeForecast | None = None
    modules: tuple[RecordedModule, ...] = ()
    flames: Flames = Flames()
    notes: tuple[str, ...] = ()  # What a reader must know to trust the figures.
    label: str = ""  # What a bundled corpus shows, such as "flags on all but libmid".
    digest: str = ""
    event: str = ""  # The one whose samples count, such as "cpu-clock".
    false_frames: int = 0  # Sound samples in which a defect of the kernel's walker added a frame.
    repairs: tuple[Repair, ...] = ()  # Most samples first; the rarest are left out.
    advice: tuple[Advice, ...] = ()  # Most samples first.
    # Its modules of which the tree has another build. If there are any, its projection holds the plan.
    other_builds: tuple[str, ...] = ()
    weighted: Weighted | None = None  # Only where the samples' periods differ.
    emulated: bool = False  # Made in a guest, where shares are of instructions and not of time.
    workload: str | None = None  # Its name, or the command.
    instructions: int | None = None  # Of one warmed-up run, without the boot and an empty job.
    instructions_error: int | None = None  # Half the width of its 95% interval.
    cost_forecast: CostForecast | None = None  # Only from a guest of s390x.
    inference: Inference | None = None  # Only where `basis` is "inferred".
    dump_size: int = 0  # In bytes, of its largest stack dumps.
    whole: int = 0  # Samples whose stack dump unwinds to the outermost frame, however the code was built.
    whole_in_default_dump: int = 0  # Those of them that need no more than perf's default of 8,192 bytes.
    # The sampled functions of sound stacks that had no frame, so that the kernel's chain lacks their caller.
    parentless: tuple[BlamedFunction, ...] = ()

    def weighed(self) -> "Recording":
        """Returns the recording with the weighted figures in place of the counts, if it has any."""
        if self.weighted is None:
            return self
        stacks = [replace(stack, samples=stack.weighted) for stack in self.flames.stacks if stack.weighted]
        stacks.sort(key=lambda stack: -stack.samples)
        omitted = self.samples - sum(stack.samples for stack in stacks)
        flames = replace(self.flames, stacks=tuple(stacks), omitted=omitted)
        figures = {field.name: getattr(self.weighted, field.name) for field in fields(Weighted)}
        return replace(self, flames=flames, weighted=None, **figures)
