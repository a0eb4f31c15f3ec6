"""Prints an audit's findings: the worst few with their fixes, a table by cause, or with -v all of them."""

from collections import Counter, defaultdict
from itertools import groupby

from unwind_audit.reports.content import distribution
from unwind_audit.reports.content.sources import CHAIN_RULES, Fault, standing
from unwind_audit.reports.content.survey import Survey
from unwind_audit.reports.model.result import Finding
from unwind_audit.reports.model.work import MissingDefault
from unwind_audit.reports.terminal.screen import Screen
from unwind_audit.text import counted, listed

_SOURCES = 3  # A tree with more source packages to repair opens with the table by cause.
_FAULTS = 3  # Of one source package.
_EVIDENCE = 3
_CAUSES = 12
_REASONS = 8


class FindingCounts:
    """Counts, in one pass, the findings that fail the run or, if none does, the errors, and the warnings."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.worst = "fails" if survey.failing else "error"
        self.warnings = Counter[str]()  # By rule.
        # Files for each source package, by whether the chain is broken and by the cause or else the rule.
        self.files = defaultdict[tuple[bool, str], Counter[str]](Counter)
        self.of_distribution = defaultdict[str, list[str]](list)  # Paths, by architecture.
        self.with_own_fault: set[str] = set()  # Source packages.
        for finding in survey.result.findings:
            if (state := standing(finding)) == "warning":
                self.warnings[finding.rule] += 1
            elif state == self.worst:
                self._add(survey.retold(finding))

    def _add(self, finding: Finding) -> None:
        source, is_chain = finding.source or finding.package, finding.rule in CHAIN_RULES
        self.files[is_chain, finding.cause if is_chain and finding.cause else finding.rule][source] += 1
        if finding.cause == distribution.CAUSE:
            self.of_distribution[finding.arch].append(finding.path)
        else:
            self.with_own_fault.add(source)


def draw_worst(screen: Screen, counts: FindingCounts) -> None:
    """Prints the findings that fail the run or, if none does, the errors."""
    survey = counts.survey
    if sum(source.standing == counts.worst for source in survey.sources) > _SOURCES:
        _table_by_cause(screen, counts)
    for default in survey.missing_defaults:
        if paths := counts.of_distribution[default.arch]:
            _missing_default(screen, default, listed(paths, 3))
    fixes: dict[str, str] = {}  # Those already printed, and for whom.
    sources = [source for source in survey.sources if source.name in counts.with_own_fault]
    for source in sources[:_SOURCES]:
        faults = [fault for fault in survey.own_faults(source) if fault.standing == counts.worst]
        _source(screen, source.name, faults, fixes)
    if others := sources[_SOURCES:]:
        screen.gap()
        screen.row("and", f"{survey.owners(others, 'more')}: {listed([each.name for each in others], 10)}")


def draw_all(screen: Screen, survey: Survey) -> None:
    """Prints every finding with all its evidence, and each fix after the findings that it repairs."""
    for default in survey.missing_defaults:
        _missing_default(screen, default)
    for source in survey.sources:
        if source.findings:
            screen.heading(source.name)
        for fault in survey.faults_of(source):
            for finding in fault.findings:
                _finding(screen, finding, len(finding.evidence))
                if names := finding.functions:
                    screen.row(
                        "functions", listed(names, len(names), max(finding.function_count, len(names)))
                    )
            screen.fix(fault.first.fix)


def draw_failing(screen: Screen, survey: Survey) -> None:
    """Prints one line for each finding that fails the run."""
    for finding in survey.findings():
        if finding.fails:
            screen.row("error", f"{_place(finding)}: {finding.message}", wrap=False)


def _table_by_cause(screen: Screen, counts: FindingCounts) -> None:
    """Prints a row for each cause of a broken chain, and then one for each other rule."""
    files, rank = counts.files, {source.name: index for index, source in enumerate(counts.survey.sources)}
    keys = sorted(files, key=lambda key: (not key[0], -len(files[key]), key))
    rows = [("", "sources", "files", "first of them")]
    for key in keys[:_CAUSES]:
        sources = sorted(files[key], key=rank.__getitem__)
        name = key[1] if key[0] else f"rule {key[1]}"
        rows.append((name, f"{len(sources):,}", f"{files[key].total():,}", ", ".join(sources[:3])))
    screen.gap()
    screen.table("by cause", rows, "<>><")
    more = f"There are {len(keys) - _CAUSES:,} more. " if len(keys) > _CAUSES else ""
    screen.row("", f"{more}`unwind-audit explain NAME` explains each.")


def _missing_default(screen: Screen, default: MissingDefault, files: str = "") -> None:
    screen.heading(distribution.title(default))
    screen.row("files", files)
    screen.row("cause", distribution.evidence(default))
    screen.fix(distribution.fix(default))
    by_reason = groupby(default.unrepaired, lambda each: each.why)
    lines = [f"{why}: {listed([each.source for each in group], 10)}" for why, group in by_reason]
    screen.rows("remains", [f"{distribution.UNREPAIRED}:", *lines] if lines else [], _REASONS)


def _source(screen: Screen, name: str, faults: list[Fault], fixes: dict[str, str]) -> None:
    """Prints one finding for each cause and set of source files, and only names the others."""
    groups: list[list[Finding]] = []
    rest = []
    found = (finding for fault in faults for finding in fault.findings)
    for finding in sorted(found, key=lambda each: (each.rule not in CHAIN_RULES, not each.source_files)):
        group = next((group for group in groups if _is_same_fault(group[0], finding)), None)
        if group is None and len(groups) < _FAULTS:
            groups.append([finding])
        elif group and (finding.arch == group[0].arch or finding.fix == group[0].fix):
            group.append(finding)
        else:
            rest.append(finding)
    screen.heading(name)
    for first, *others in groups:
        _finding(screen, first, _EVIDENCE)
        screen.row("likewise", listed([f"{other.path} ({other.arch})" for other in others], 2))
        earlier = fixes.setdefault(first.fix, name)
        screen.fix(first.fix if earlier == name else f"The same as for {earlier}.")
    if rest:
        screen.row("also", f"{listed(list(map(_place, rest)), 1)}; -v shows the fix for each")


def _is_same_fault(shown: Finding, other: Finding) -> bool:
    """Returns whether `shown` stands for `other`, as an archive's finding does for a stripped program's."""
    is_same_rule = shown.rule == other.rule or {shown.rule, other.rule} <= set(CHAIN_RULES)
    files = [{file.name for file in finding.source_files} for finding in (shown, other)]
    return is_same_rule and shown.cause == other.cause and files[0] >= files[1]


def _finding(screen: Screen, finding: Finding, evidence: int) -> None:
    screen.row("waived" if finding.waived else finding.severity, _place(finding))
    screen.row("", finding.message)
    for index, line in enumerate(finding.evidence[:evidence]):
        screen.row("" if index else "evidence", line)


def _place(finding: Finding) -> str:
    remarks = ", ".join(filter(None, (finding.arch, finding.baseline)))
    return f"{finding.rule}: {finding.path} ({remarks})"


def milder(counts: FindingCounts) -> str:
    """Counts the findings that `draw_worst` leaves out, as in `2 warnings (cfi-gap), 1 note, 3 waived`."""
    states, rules = counts.survey.standings, counts.warnings
    warned = f" ({listed([rule for rule, _ in rules.most_common()], 2)})"
    parts = (
        (states["warning"], counted(states["warning"], "warning") + warned),
        (states["note"], counted(states["note"], "note")),
        (states["waived"], f"{states['waived']:,} waived"),
        (states["known"], f"{states['known']:,} known from the baseline"),
    )
    return ", ".join(text for count, text in parts if count)
