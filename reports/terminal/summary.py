"""The summary of an audit: the answer first, and only the worst of everything else."""

from heapq import nlargest
from itertools import groupby

from unwind_audit.reports.content import distribution, headline, overview
from unwind_audit.reports.content import recordings as wording
from unwind_audit.reports.content.sources import CHAIN_RULES, NEEDS_WORK, Fault
from unwind_audit.reports.content.survey import Survey
from unwind_audit.reports.model.result import Result
from unwind_audit.reports.model.work import MissingDefault
from unwind_audit.reports.terminal import recordings
from unwind_audit.reports.terminal.screen import Screen
from unwind_audit.text import counted, listed

_SOURCES = 5
_FAULTS = 3
_NOTES = 3
_ROWS = 4
_PROBLEMS = 10


def render(result: Result) -> str:
    screen = Screen()
    draw(screen, result)
    return screen.text()


def draw(screen: Screen, result: Result) -> None:
    survey = Survey(result)
    if overview.is_replay(result):
        _replay(screen, survey)
        return
    _verdict(screen, survey)
    _problems(screen, result)
    for default in survey.missing_defaults:
        draw_missing_default(screen, default)
    _findings(screen, survey)
    _notes(screen, survey)
    _loose_ends(screen, survey)
    _effect(screen, survey)


def draw_missing_default(screen: Screen, default: MissingDefault) -> None:
    screen.heading(distribution.title(default))
    screen.row("cause", distribution.evidence(default))
    screen.row("fix", distribution.fix(default))
    by_reason = groupby(default.unrepaired, lambda each: each.why)
    lines = [f"{why}: {listed([each.source for each in group], 10)}" for why, group in by_reason]
    screen.rows("remains", [f"{distribution.UNREPAIRED}:", *lines] if lines else [], 2 * _ROWS)


def _replay(screen: Screen, survey: Survey) -> None:
    result = survey.result
    if not result.complete:
        screen.row("INCOMPLETE", headline.verdict(survey).sentence)
    screen.row("caution", wording.false_frames(result.recordings))
    _problems(screen, result)
    for recording in result.recordings:
        recordings.draw_in_full(screen, recording)


def _verdict(screen: Screen, survey: Survey) -> None:
    verdict = headline.verdict(survey)
    screen.row(verdict.state.upper(), verdict.sentence)
    screen.rows("caution", headline.cautions(survey), _PROBLEMS)
    screen.row("scope", overview.scope(survey))
    screen.row("chains", overview.chain_counts(overview.all_chains(survey)))
    screen.row("findings", overview.finding_counts(survey))
    screen.row("policy", overview.policy(survey.result))


def _effect(screen: Screen, survey: Survey) -> None:
    result = survey.result
    recordings.draw_briefly(screen, result)
    recordings.draw(screen, result)
    screen.gap()
    if survey.binaries and not result.recordings:
        screen.row("effect", f"{overview.NOT_MEASURED} {overview.HOW_TO_MEASURE}")


def _problems(screen: Screen, result: Result) -> None:
    screen.gap()
    for problem in result.problems[:_PROBLEMS]:
        named = problem.message.startswith(problem.input)
        screen.row("problem", problem.message if named else f"{problem.input}: {problem.message}")
        screen.row("hint", problem.hint)
    if len(result.problems) > _PROBLEMS:
        screen.row("", f"and {len(result.problems) - _PROBLEMS:,} more")


def _findings(screen: Screen, survey: Survey) -> None:
    fixes: dict[str, str] = {}  # Those already printed, and for whom.
    sources = survey.needing_work()
    for source in sources[:_SOURCES]:
        screen.heading(source.name)
        shown, rest = _foremost([each for each in survey.own_faults(source) if each.standing in NEEDS_WORK])
        for fault in shown:
            _fault(screen, fault)
            earlier = fixes.setdefault(fault.first.fix, source.name)
            screen.row("fix", fault.first.fix if earlier == source.name else f"As for {earlier}.")
        screen.row("also", _mention(rest))
    if others := sources[_SOURCES:]:
        screen.gap()
        names = listed([source.name for source in others], 10)
        screen.row("and", f"{survey.owners(others, 'more')}: {names}")


def _foremost(faults: list[Fault]) -> tuple[list[Fault], list[Fault]]:
    """Those to print and those to mention: the less severe, and the same fault on other architectures."""
    shown: dict[tuple[str, str], Fault] = {}
    rest = []
    for fault in faults:
        rule = fault.first.rule
        key = ("chain" if rule in CHAIN_RULES else rule, fault.first.cause)
        if key in shown or len(shown) == _FAULTS or fault.standing != faults[0].standing:
            rest.append(fault)
        else:
            shown[key] = fault
    return list(shown.values()), rest


def _fault(screen: Screen, fault: Fault) -> None:
    finding = fault.first
    remarks = ", ".join(filter(None, (finding.arch, finding.baseline)))
    screen.row(finding.severity, f"{finding.rule}: {finding.path} ({remarks})")
    screen.row("", finding.message)  # Its figures are those of this one file.
    screen.row("likewise", listed([f"{other.path} ({other.arch})" for other in fault.findings[1:]], 2))


def _mention(faults: list[Fault]) -> str:
    arches: dict[str, set[str]] = {}
    for fault in faults:
        arches.setdefault(fault.first.rule, set()).update(fault.arches)
    return "; ".join(f"{rule} ({', '.join(sorted(found))})" for rule, found in arches.items())


def _notes(screen: Screen, survey: Survey) -> None:
    """One function can be the hot loop, so even a binary that passes is worth a line."""
    screen.gap()
    for note in nlargest(_NOTES, survey.notes.in_passing_binaries(), lambda each: each.function_count):
        screen.row("note", f"{note.rule}: {note.path} ({note.arch})")
        screen.row("", note.message)


def _loose_ends(screen: Screen, survey: Survey) -> None:
    result = survey.result
    screen.gap()
    gaps = [
        f"{listed(gap.rules, 3)} on {counted(gap.binaries, 'binary', 'binaries')}: {gap.reason}"
        for gap in overview.gaps(result)
    ]
    screen.rows("unchecked", gaps, _ROWS)
    skipped = [f"{counted(files.count, 'ELF file')}: {why}" for why, files in overview.skipped(survey)]
    screen.rows("skipped", skipped, _ROWS)
    for status in ("expired", "unused"):
        waivers = [
            f"waiver of {overview.waiver_scope(waiver)}"
            + (f", on {waiver.expires}" if status == "expired" else "")
            + (f" ({waiver.place})" if waiver.place else "")
            for waiver in result.waivers
            if waiver.status == status
        ]
        screen.rows(status, waivers, _ROWS)
    by_state: dict[str, list[str]] = {}
    for build in overview.missing_builds(result):
        by_state.setdefault(build.state, []).append(f"{build.package} ({build.chroot})")
    screen.rows(
        "copr", [f"{len(names):,} {state}: {listed(names)}" for state, names in by_state.items()], _ROWS
    )
