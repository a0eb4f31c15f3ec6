"""The summary of an audit: the answer first, and only the worst of everything else."""

from unwind_audit.reports.content import overview
from unwind_audit.reports.content.sources import Fault, Source, by_source
from unwind_audit.reports.model.result import Result
from unwind_audit.reports.terminal import recordings
from unwind_audit.reports.terminal.screen import Screen
from unwind_audit.text import counted, listed

_SOURCES = 5
_FAULTS = 3
_ROWS = 4
_PROBLEMS = 10


def render(result: Result) -> str:
    screen = Screen()
    draw(screen, result)
    return screen.text()


def draw(screen: Screen, result: Result) -> None:
    if overview.is_replay(result):
        if not result.complete:
            screen.row("INCOMPLETE", overview.verdict(result).sentence)
            _problems(screen, result)
        for recording in result.recordings:
            recordings.draw_in_full(screen, recording)
        return
    _verdict(screen, result)
    _problems(screen, result)
    _findings(screen, result)
    _loose_ends(screen, result)
    recordings.draw_effect(screen, result)


def _verdict(screen: Screen, result: Result) -> None:
    verdict = overview.verdict(result)
    screen.row(verdict.state.upper(), verdict.sentence)
    screen.row("scope", overview.scope(result))
    screen.row("chains", overview.chain_counts(result.packages))
    screen.row("findings", overview.finding_counts(result))
    screen.row("policy", overview.policy(result))


def _problems(screen: Screen, result: Result) -> None:
    screen.gap()
    for problem in result.problems[:_PROBLEMS]:
        named = problem.message.startswith(problem.input)
        screen.row("problem", problem.message if named else f"{problem.input}: {problem.message}")
        screen.row("hint", problem.hint)
    if len(result.problems) > _PROBLEMS:
        screen.row("", f"and {len(result.problems) - _PROBLEMS:,} more")


def _findings(screen: Screen, result: Result) -> None:
    sources = [source for source in by_source(result) if _open_faults(source)]
    fixes: dict[str, str] = {}  # Those already printed, and for whom.
    for source in sources[:_SOURCES]:
        screen.heading(source.name)
        shown, rest = _foremost(_open_faults(source))
        for fault in shown:
            _fault(screen, fault)
            earlier = fixes.setdefault(fault.first.fix, source.name)
            screen.row("fix", fault.first.fix if earlier == source.name else f"As for {earlier}.")
        screen.row("also", _mention(rest))
    if rest_names := [source.name for source in sources[_SOURCES:]]:
        screen.gap()
        screen.row("and", f"{overview.owners(result, rest_names, 'more')}: {listed(rest_names, 10)}")


def _open_faults(source: Source) -> list[Fault]:
    return [fault for fault in source.faults if fault.standing not in ("note", "known", "waived")]


def _foremost(faults: list[Fault]) -> tuple[list[Fault], list[Fault]]:
    """Those to print and those to mention: the less severe, and the same fault on other architectures."""
    shown: dict[tuple[str, str], Fault] = {}
    rest = []
    for fault in faults:
        rule = fault.first.rule
        key = ("chain" if rule in overview.CHAIN_RULES else rule, fault.first.cause)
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


def _loose_ends(screen: Screen, result: Result) -> None:
    screen.gap()
    gaps = [
        f"{listed(gap.rules, 3)} on {counted(gap.binaries, 'binary', 'binaries')}: {gap.reason}"
        for gap in overview.gaps(result)
    ]
    screen.rows("unchecked", gaps, _ROWS)
    skipped = [f"{counted(len(paths), 'ELF file')}: {reason}" for reason, paths in overview.skipped(result)]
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
