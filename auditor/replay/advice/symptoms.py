"""Answers the questions that all advice asks of a measured recording. Amounts are sums of periods."""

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
MEND_THE_CHAIN = "Only the kernel's chain can get further, so repair what breaks that chain."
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
        """Returns the places where the kernel's chain met this obstacle."""
        return _of(self.figures.obstacles, cause)

    def cuts(self, cause: Obstacle) -> Counter[ObstacleSite]:
        """Returns the places where this obstacle ended the unwinding of a stack dump."""
        return _of(self.figures.cuts, cause)

    def chain_gets_past(self, cuts: Counter[ObstacleSite]) -> bool:
        """Returns whether the kernel's chain is sound in most of these samples."""
        return sum(self.figures.sound_cuts[site] for site in cuts) > MOST * cuts.total()

    def record_chains(self) -> str:
        """Returns the command that records the kernel's chain. On s390x, perf takes `-g` for dumps."""
        if self.measured.arch == "s390x":
            return "`perf record --call-graph fp` (it works, although perf warns that the kernel cannot)"
        return "`perf record -g`"

    def use_the_chain(self) -> str:
        """Returns the fix for samples in which the kernel's chain gets further than the dump."""
        if self.measured.basis == "recorded":
            return "The kernel's chain is sound there, and `unwind-audit stacks` continues the stack with it."
        return f"The kernel's chain does not depend on the dump: record with {self.record_chains()}."

    def advice(self, check: str, cause: str, amount: int, what: str, *fixes: str) -> Advice:
        """Returns a piece of advice whose message is "In 9 of 10 samples, " followed by `what`."""
        samples = self.tally.scaled(amount)
        message = f"In {samples:,} of {counted(self.tally.samples, 'sample')}, {what}."
        fix = " ".join(dict.fromkeys(filter(None, fixes)))
        return Advice(check=check, cause=str(cause), samples=samples, message=message, fix=fix)

    def named(self, amounts: Mapping[Code, int], culprits: bool = False) -> str:
        """Names the worst few functions. Among `culprits`, a leaf stands for the caller that it hides."""
        worst = ranked(amounts)
        notable = [code for code, amount in worst if amount > NOTICEABLE * worst[0][1]] or [worst[0][0]]
        shown = ([code for code in notable if code.is_named] or notable)[:_NAMED]
        first = shown[0]
        in_one_file = bool(first.source) and all(code.path == first.path for code, _ in worst)
        names = [
            ("the caller of " if culprits and code.is_harmless_leaf else "") + _name(code, not in_one_file)
            for code in shown
        ]
        functions = listed(names, _NAMED, len(worst))
        if not in_one_file:
            return functions
        file = (
            first.module if first.source == first.module else f"{first.module} of the package {first.source}"
        )
        return f"{file} ({functions})" if first.is_named else file


def by_code(sites: Mapping[ObstacleSite, int]) -> Counter[Code]:
    codes: Counter[Code] = Counter()
    for site, amount in sites.items():
        codes[site.code] += amount
    return codes


def _of(sites: Mapping[ObstacleSite, int], cause: Obstacle) -> Counter[ObstacleSite]:
    return Counter({site: amount for site, amount in sites.items() if site.cause is cause})


def _name(code: Code, with_module: bool) -> str:
    name = clipped(brief(code.label), _NAME_LENGTH)
    if not code.is_named:
        return name.strip("[]") if code.source else code.module or "an unknown place"
    return f"`{name}` ({code.module})" if with_module and code.runtime is None else f"`{name}`"
