"""Builds the tables of an audit that HTML, Markdown and MediaWiki share."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from unwind_audit.reports.content import overview
from unwind_audit.reports.content.cells import Address, Cell, Code, Prose, SourceNames, Table
from unwind_audit.reports.content.sources import CHAIN_RULES, STANDINGS, Standing
from unwind_audit.reports.content.survey import Survey
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Check, Finding, Package, Result
from unwind_audit.reports.model.work import MissingDefault, Work
from unwind_audit.text import counted, listed

_FOUND = {
    "fails": "fail",
    "error": "with errors",
    "warning": "with warnings",
    "note": "with notes",
    "known": "known from the baseline",
    "waived": "waived",
}


class CheckState(NamedTuple):
    """Says how the binaries of one architecture fared under one rule."""

    state: str  # One of off, none, unchecked and passed, or the status of the worst finding.
    words: str
    detail: str = ""  # How many others have a milder status, or were not checked.

    @property
    def sentence(self) -> str:
        return f"{self.words}; {self.detail}" if self.detail else self.words


def check_state(survey: Survey, check: Check | None) -> CheckState:
    """Describes a check by the status of its findings, so that a known or waived one does not `fail`."""
    if check is None or check.severity == "off":
        return CheckState("off", "off") if check else CheckState("none", "n/a")
    unchecked = f"{check.not_checked:,} not checked" if check.not_checked else ""
    if check.failed:
        counts = survey.by_check.get((check.rule, check.arch)) or Counter[Standing](
            {check.severity: check.failed}
        )
        worst, *milder = sorted(counts, key=STANDINGS.index)
        words = f"{min(counts[worst], check.failed):,} of {check.failed + check.passed:,} {_FOUND[worst]}"
        details = (*(f"{counts[each]:,} {_FOUND[each]}" for each in milder), unchecked)
        return CheckState(worst, words, ", ".join(filter(None, details)))
    if check.passed:
        return CheckState("passed", f"{check.passed:,} pass", unchecked)
    return CheckState("unchecked", unchecked) if unchecked else CheckState("none", "n/a")


def check_grid(result: Result) -> tuple[list[str], dict[str, list[Check | None]]]:
    """Returns the architectures, and for each rule that applied to something its check on each of them."""
    applied = [check for check in result.checks if check.passed or check.failed or check.not_checked]
    arches = sorted({check.arch for check in applied})
    found = {(check.rule, check.arch): check for check in result.checks}
    severities = ("error", "warning", "note", "off")
    applied.sort(key=lambda check: (check.rule not in CHAIN_RULES, severities.index(check.severity)))
    rules = dict.fromkeys(check.rule for check in applied)
    return arches, {rule: [found.get((rule, arch)) for arch in arches] for rule in rules}


def checks(survey: Survey) -> Table:
    arches, grid = check_grid(survey.result)
    chains = survey.chains
    rows: list[Sequence[Cell]] = [(overview.WALKABLE, *(overview.walkable(chains[arch]) for arch in arches))]
    rows += [
        (Code(rule), *(check_state(survey, each).sentence for each in row)) for rule, row in grid.items()
    ]
    return Table(("Rule", *arches), rows if grid else (), lambda row: row)


def work(items: Sequence[Work]) -> Table:
    """Returns what each source package must repair, in few enough columns to print."""

    def row(each: Work) -> Sequence[Cell]:
        others = (
            f"; and {counted(each.files - 1, 'more file')} on {listed(each.arches)}" if each.files > 1 else ""
        )
        wrong = Prose(f"`{each.rule}`: {each.message}{others}")
        return each.source, each.standing, Code(each.path), wrong, Prose(each.fix)

    return Table(("Source package", "Status", "File", "What is wrong", "Fix"), items, row)


def source_files(finding: Finding) -> Table:
    """Returns each source file at fault whose compiler options are known."""
    return Table(
        ("Source file", "Compiled with"),
        [each for each in finding.source_files if each.options],
        lambda each: (Code(each.name), Code(each.options)),
    )


def unrepaired(default: MissingDefault) -> Table:
    return Table(
        ("Source package", "Why", "For example"),
        default.unrepaired,
        lambda each: (SourceNames(each.source), each.why, Code(each.path)),
    )


def libraries(result: Result) -> Table:
    return Table(
        ("Library", "Architecture", "Chain", "Source package", "Programs that load it"),
        [each for each in result.reach.libraries if each.chain not in ("on", "not-applicable")],
        lambda each: (
            Code(each.soname),
            each.arch,
            each.chain or "not among the inputs",
            SourceNames(each.source or each.package or ""),
            each.programs,
        ),
    )


def programs(result: Result) -> Table:
    def row(index: int) -> Sequence[Cell]:
        each = result.reach.programs[index]
        lacking, absent = Code(listed(each.lacking)), Code(listed(each.absent))
        return Code(each.path), each.package, each.arch, each.chain, lacking, absent

    unflagged = [len(each.lacking) for each in result.reach.programs]
    return Table(
        (
            "Program",
            "Package",
            "Architecture",
            "Chain",
            "Libraries without the flag",
            "Libraries not audited",
        ),
        sorted(range(len(unflagged)), key=unflagged.__getitem__, reverse=True),
        row,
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


def skipped(survey: Survey) -> Table:
    return Table(
        ("Why", "Files", "For example"),
        overview.skipped(survey),
        lambda pair: (pair[0], pair[1].count, Code(", ".join(pair[1].examples))),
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
        ("Source package", "Chroot", "State", "Copr build"),
        overview.missing_builds(result),
        lambda each: (each.package, each.chroot, each.state, str(each.build_id or "")),
    )


def digests(packages: Sequence[Package], recordings: Sequence[Recording] = ()) -> Table:
    def row(index: int) -> Sequence[Cell]:
        if index < 0:
            return Code(recordings[index].path), Code(recordings[index].digest)
        package = packages[index]
        return Code(package.input or package.name), Code(package.digest)

    indices = [index for index, each in enumerate(recordings, -len(recordings)) if each.digest]
    indices += (index for index, each in enumerate(packages) if each.digest)
    return Table(("Input", "Digest"), indices, row)
