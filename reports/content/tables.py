"""The tables that HTML, Markdown and MediaWiki share. A cell's type says how each should set it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from unwind_audit.reports.content import overview, wording
from unwind_audit.reports.content.figures import brief, clipped, count_range, percent, percent_range
from unwind_audit.reports.model.recording import Recording, Share
from unwind_audit.reports.model.result import Check, Package, Result
from unwind_audit.text import listed

_NAME_LENGTH = 80


class Code(str):
    """A path, symbol or command."""


class Prose(str):
    """Sentences with `code` in backquotes."""


class SourceName(str):
    """A source package, which a format may link to its findings."""


class StatusWord(str):
    """A word such as `improved`, which a format may mark."""


class Address(str):
    """What may be a URL."""


@dataclass(frozen=True, slots=True)
class Figure:
    text: str
    value: float  # To sort by.


Cell = str | int | Figure


@dataclass(frozen=True, slots=True)
class Table:
    """Rows are made on demand, since a format may have room for few of them."""

    head: tuple[str, ...]
    items: Sequence[Any]
    row: Callable[[Any], Sequence[Cell]]

    def rows(self) -> Iterator[Sequence[Cell]]:
        return map(self.row, self.items)

    def numeric(self) -> list[bool]:
        """For each column, whether it holds numbers."""
        return [not isinstance(cell, str) for cell in self.row(self.items[0])]


def plain(cell: Cell) -> str:
    if isinstance(cell, Figure):
        return cell.text
    return f"{cell:,}" if isinstance(cell, int) else cell


def share(part: int, whole: int) -> Figure:
    return Figure(percent(part, whole), part / (whole or 1))


class CheckState(NamedTuple):
    state: str  # One of off, none, unchecked, passed or a severity.
    words: str
    unchecked: str = ""  # How many were not checked, where others were.

    @property
    def sentence(self) -> str:
        return f"{self.words}; {self.unchecked}" if self.unchecked else self.words


def check_state(check: Check | None) -> CheckState:
    if check is None or check.severity == "off":
        return CheckState("off", "off") if check else CheckState("none", "n/a")
    unchecked = f"{check.not_checked:,} not checked" if check.not_checked else ""
    if check.failed:
        verb = {"error": "fail", "warning": "warn", "note": "noted"}[check.severity]
        words = f"{check.failed:,} of {check.failed + check.passed:,} {verb}"
        return CheckState(check.severity, words, unchecked)
    if check.passed:
        return CheckState("passed", f"{check.passed:,} pass", unchecked)
    return CheckState("unchecked", unchecked) if unchecked else CheckState("none", "n/a")


def check_grid(result: Result) -> tuple[list[str], dict[str, list[Check | None]]]:
    """The architectures, and for each rule that applied to something its check on each of them."""
    applied = [check for check in result.checks if check.passed or check.failed or check.not_checked]
    arches = sorted({check.arch for check in applied})
    found = {(check.rule, check.arch): check for check in result.checks}
    severities = ("error", "warning", "note", "off")
    applied.sort(key=lambda check: (check.rule not in overview.CHAIN_RULES, severities.index(check.severity)))
    rules = dict.fromkeys(check.rule for check in applied)
    return arches, {rule: [found.get((rule, arch)) for arch in arches] for rule in rules}


def checks(result: Result) -> Table:
    arches, grid = check_grid(result)
    chains = overview.chains_by_arch(result)
    rows: list[Sequence[Cell]] = [(overview.WALKABLE, *(overview.walkable(chains[arch]) for arch in arches))]
    rows += [(Code(rule), *(check_state(each).sentence for each in row)) for rule, row in grid.items()]
    return Table(("Rule", *arches), rows if grid else (), lambda row: row)


def outcomes(recording: Recording) -> Table:
    counts = wording.counts(recording.outcomes)
    return Table(
        ("Outcome", "Samples", "Share", "Meaning"),
        list(counts),
        lambda name: (name, counts[name], share(counts[name], recording.samples), wording.OUTCOMES[name]),
    )


def shares(title: str, causes: Sequence[Share], samples: int) -> Table:
    return Table(
        (title, "Samples", "Share"),
        causes,
        lambda each: (each.title, each.samples, share(each.samples, samples)),
    )


def inconclusive(recording: Recording) -> Table:
    return shares("Inconclusive because of", recording.inconclusive, recording.samples)


def ceiling(recording: Recording) -> list[Table]:
    """What no flag repairs, by cause."""
    if not (found := recording.ceiling):
        return []
    return [
        shares("What may remain after any rebuild", found.unsound, recording.samples),
        shares("Sound, but not exact", found.inexact, recording.samples),
    ]


def blame(recording: Recording) -> Table:
    return Table(
        ("Source package or file", "Samples", "Share", "Sole cause in", "Worst functions"),
        recording.blame,
        lambda each: (
            SourceName(each.name),
            each.samples,
            share(each.samples, recording.samples),
            each.alone if wording.sees_every_culprit(recording) else Figure("unknown", 0),
            Code(", ".join(clipped(brief(function.name), _NAME_LENGTH) for function in each.functions[:3])),
        ),
    )


def walkers(recording: Recording) -> Table:
    return Table(
        ("Replayed under", "Sound", *wording.OUTCOMES),
        recording.walkers,
        lambda each: (
            each.walker,
            share(each.outcomes.sound, recording.samples),
            *wording.counts(each.outcomes).values(),
        ),
    )


def modules(recording: Recording) -> Table:
    return Table(
        ("Module", "Package", "Matched by", "Build-id"),
        recording.modules,
        lambda each: (Code(each.path), each.package or "", each.matched_by, Code(each.build_id or "")),
    )


def plan(recording: Recording) -> Table:
    def row(number: int) -> Sequence[Cell]:
        added, estimate = steps[number]
        low, high = estimate.sound_low, estimate.sound_high
        return (
            number + 1,
            SourceName(added[0]) if len(added) == 1 else listed(added, 20),
            Figure(count_range(low, high), low),
            Figure(percent_range(low, high, recording.samples), low),
        )

    steps = wording.steps(recording)
    return Table(("Step", "Rebuild", "Estimated sound", "Share"), range(len(steps)), row)


def libraries(result: Result) -> Table:
    return Table(
        ("Library", "Architecture", "Chain", "Source package", "Programs that load it"),
        [each for each in result.reach.libraries if each.chain not in ("on", "not-applicable")],
        lambda each: (
            Code(each.soname),
            each.arch,
            each.chain or "not among the inputs",
            SourceName(each.source or each.package or ""),
            each.programs,
        ),
    )


def programs(result: Result) -> Table:
    return Table(
        ("Program", "Package", "Architecture", "Own chain", "Loads without the flag", "Not among the inputs"),
        sorted(result.reach.programs, key=lambda each: -len(each.lacking)),
        lambda each: (
            Code(each.path),
            each.package,
            each.arch,
            each.chain,
            Code(listed(each.lacking)),
            Code(listed(each.absent)),
        ),
    )


def gaps(result: Result) -> Table:
    return Table(
        ("Why", "Rules", "Architectures", "Binaries", "For example"),
        overview.gaps(result),
        lambda gap: (
            Prose(gap.reason),
            ", ".join(gap.rules),
            ", ".join(gap.arches),
            gap.binaries,
            Code(", ".join(gap.examples[:2])),
        ),
    )


def skipped(result: Result) -> Table:
    return Table(
        ("Why", "Files", "For example"),
        overview.skipped(result),
        lambda pair: (pair[0], len(pair[1]), Code(", ".join(pair[1][:2]))),
    )


def problems(result: Result) -> Table:
    return Table(
        ("Input", "Problem", "What to do"),
        result.problems,
        lambda each: (Code(each.input), each.message, Prose(each.hint)),
    )


def waivers(result: Result) -> Table:
    return Table(
        ("Waiver", "Status", "Findings", "Reason", "Expires", "Bug"),
        sorted(result.waivers, key=lambda each: each.status),
        lambda each: (
            overview.waiver_scope(each),
            each.status,
            each.findings,
            each.reason,
            each.expires or "",
            Address(each.bug or ""),
        ),
    )


def builds(result: Result) -> Table:
    return Table(
        ("Source package", "Chroot", "StatusWord", "Copr build"),
        overview.missing_builds(result),
        lambda each: (each.package, each.chroot, each.state, str(each.build_id or "")),
    )


def digests(packages: Sequence[Package], recordings: Sequence[Recording] = ()) -> Table:
    pairs = [(each.path, each.digest) for each in recordings]
    pairs += [(each.input or each.name, each.digest) for each in packages]
    return Table(
        ("Input", "Digest"), [pair for pair in pairs if pair[1]], lambda pair: (Code(pair[0]), Code(pair[1]))
    )
