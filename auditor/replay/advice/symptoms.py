"""The questions that every kind of advice asks of a measured recording. Amounts are sums of periods."""

from collections import Counter
from collections.abc import Mapping

from unwind_audit.auditor.replay.code import Code
from unwind_audit.auditor.replay.measured import Measured, ObstacleSite, ranked
from unwind_audit.reports.content.figures import brief, clipped
from unwind_audit.reports.model.recording import Advice
from unwind_audit.text import counted, listed
from unwind_audit.unwind.blame.outcome import Obstacle
from unwind_audit.unwind.blame.totals import Mark

# Shares of the samples.
NOTICEABLE = 0.05
SERIOUS = 0.2
MOST = 0.5
USE_THE_CHAIN = (
    "The kernel's chain is sound there: record with `perf record -g`, or export this recording with "
    "`unwind-audit stacks --chain best`."
)
MEND_THE_CHAIN = "Only the kernel's chain can get further, once its faults in these samples are mended."
_NAMED = 3
_NAME_LENGTH = 60


class Symptoms:
    def __init__(self, measured: Measured) -> None:
        self.measured = measured
        self.tally = measured.tally
        self.figures = measured.tally.weighted
        self.has_dumps = bool(measured.tally.marks[Mark.DUMP])

    def exceeds(self, amount: int, share: float = NOTICEABLE) -> bool:
        return amount > share * self.figures.total

    def obstacles(self, cause: Obstacle) -> Counter[ObstacleSite]:
        """Where the kernel's chain met it."""
        return _of(self.figures.obstacles, cause)

    def cuts(self, cause: Obstacle) -> Counter[ObstacleSite]:
        """Where it ended the unwinding of a stack dump."""
        return _of(self.figures.cuts, cause)

    def chain_gets_past(self, cuts: Counter[ObstacleSite]) -> bool:
        """Whether the kernel's chain is sound in most of these samples."""
        return sum(self.figures.sound_cuts[spot] for spot in cuts) > MOST * cuts.total()

    def dumps_instead(self, lead_on: bool = True) -> str:
        """The sentence that offers stack dumps, where the recording has none and they would get further."""
        may_meet_jit = self.tally.marks[Mark.BESIDE_GENERATED_CODE] > NOTICEABLE * self.tally.samples
        if self.has_dumps or not lead_on or may_meet_jit or self.exceeds(self.measured.generated.total()):
            return ""
        return "Stack dumps get past this without a change: record with `perf record --call-graph dwarf`."

    def advice(self, check: str, cause: str, amount: int, what: str, *fixes: str) -> Advice:
        """`what` completes "In 9 of 10 samples, "."""
        samples = self.tally.scaled(amount)
        message = f"In {samples:,} of {counted(self.tally.samples, 'sample')}, {what}."
        fix = " ".join(dict.fromkeys(filter(None, fixes)))
        return Advice(check=check, cause=str(cause), samples=samples, message=message, fix=fix)

    def named(self, amounts: Mapping[Code, int], culprits: bool = False) -> str:
        """The worst few functions. Among `culprits`, a harmless leaf stands for the caller that it hides."""
        worst = ranked(amounts)
        notable = [code for code, amount in worst[1:_NAMED] if amount > NOTICEABLE * worst[0][1]]
        names = [
            ("the caller of " if culprits and code.is_harmless_leaf else "") + _name(code)
            for code in (worst[0][0], *notable)
        ]
        return listed(names, _NAMED, len(worst))


def by_code(spots: Mapping[ObstacleSite, int]) -> Counter[Code]:
    codes: Counter[Code] = Counter()
    for spot, amount in spots.items():
        codes[spot.code] += amount
    return codes


def _of(spots: Mapping[ObstacleSite, int], cause: Obstacle) -> Counter[ObstacleSite]:
    return Counter({spot: amount for spot, amount in spots.items() if spot.cause is cause})


def _name(code: Code) -> str:
    name = clipped(brief(code.label), _NAME_LENGTH)
    if not code.is_named:
        return name.strip("[]") if code.source else code.module or "an unknown place"
    return f"`{name}`" if code.runtime is not None else f"`{name}` ({code.module})"
