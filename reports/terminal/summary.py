"""Prints the summary of an audit. A pass takes five lines at most, and a failure ends with its fix."""

from unwind_audit.reports.content import headline, overview
from unwind_audit.reports.content import recordings as wording
from unwind_audit.reports.content.survey import Survey
from unwind_audit.reports.model.result import Result
from unwind_audit.reports.terminal import findings, recordings
from unwind_audit.reports.terminal.screen import Screen, Verbosity
from unwind_audit.text import counted, listed

_ROWS = 4
_PROBLEMS = 10
_STALE = ("expired", "unused")
_ROWS_OF_A_PASS = 4  # The fifth line says what was written.


def render(result: Result) -> str:
    screen = Screen()
    draw(screen, result)
    return screen.text()


def draw(screen: Screen, result: Result) -> None:
    survey = Survey(result)
    if overview.is_replay(result):
        _replay(screen, survey)
    elif screen.verbosity is Verbosity.QUIET:
        _errors(screen, survey)
    elif screen.verbose:
        _everything(screen, survey)
    elif result.passed and result.complete and not survey.severities["error"]:
        _pass(screen, survey)
    else:
        _failure(screen, survey)


def _pass(screen: Screen, survey: Survey) -> None:
    """Prints what a reader must know about the pass, and then as much of the rest as fits."""
    result, verdict = survey.result, headline.verdict(survey)
    milder = findings.milder(findings.FindingCounts(survey))
    builds = [f"Copr builds: {each}." for each in _missing_builds(result)]
    # One function can be the hot loop, so even a binary that passes is worth a line.
    gap = max(survey.notes.in_passing_binaries(), key=lambda each: each.function_count, default=None)
    rows = [
        (verdict.state.upper(), verdict.sentence + (f" -v shows {milder}." if milder else "")),
        ("caution", " ".join([*headline.cautions(survey), *builds])),
        ("scope", f"{overview.scope(survey)}; {_policy(result)}"),
        ("settings", _settings(result)),
        ("unchecked", _unchecked_briefly(survey)),
        *((status, listed(_waivers(result, status), 1)) for status in _STALE),
        ("note", f"{gap.path}: {gap.message}" if gap else ""),
        ("projected", "" if result.recordings else recordings.projected_briefly(result)),
    ]
    for label, text in [row for row in rows if row[1]][:_ROWS_OF_A_PASS]:
        screen.row(label, text, wrap=False)
    if result.recordings:  # A measurement that the user asked for is no part of those five lines.
        recordings.draw_after_audit(screen, result)
    else:
        screen.compact = True


def _failure(screen: Screen, survey: Survey) -> None:
    result, counts = survey.result, findings.FindingCounts(survey)
    milder = findings.milder(counts)
    _verdict(screen, survey)
    screen.row("unchecked", _unchecked_briefly(survey))
    screen.row("also", milder and f"{milder}; -v shows every finding")
    _loose_ends(screen, result)  # A stale waiver may be why the run fails.
    _problems(screen, result)
    findings.draw_worst(screen, counts)
    recordings.draw_after_audit(screen, result)


def _everything(screen: Screen, survey: Survey) -> None:
    result = survey.result
    _verdict(screen, survey)
    screen.row("chains", overview.chain_counts(overview.all_chains(survey)))
    screen.row("findings", overview.finding_counts(survey))
    _problems(screen, result)
    findings.draw_all(screen, survey)
    screen.gap()
    gaps = [
        f"{listed(gap.rules, len(gap.rules))} on {counted(gap.binaries, 'binary', 'binaries')}: {gap.reason}"
        for gap in overview.gaps(result)
    ]
    screen.rows("unchecked", gaps, _ROWS)
    skipped = [f"{counted(files.count, 'ELF file')}: {why}" for why, files in overview.skipped(survey)]
    screen.rows("skipped", skipped, _ROWS)
    _loose_ends(screen, result)
    recordings.draw_after_audit(screen, result)
    if survey.binaries and not result.recordings:
        screen.gap()
        screen.row("effect", f"{overview.NOT_MEASURED} {overview.HOW_TO_MEASURE}")


def _errors(screen: Screen, survey: Survey) -> None:
    _problems(screen, survey.result)
    findings.draw_failing(screen, survey)


def _replay(screen: Screen, survey: Survey) -> None:
    result = survey.result
    if not result.complete:
        screen.row("INCOMPLETE", headline.verdict(survey).sentence)
    screen.row("caution", wording.false_frames(result.recordings))
    _problems(screen, result)
    for recording in result.recordings:
        recordings.draw_replay(screen, recording, result.run)


def _verdict(screen: Screen, survey: Survey) -> None:
    verdict = headline.verdict(survey)
    screen.row(verdict.state.upper(), verdict.sentence)
    screen.rows("caution", headline.cautions(survey), _PROBLEMS)
    screen.row("scope", f"{overview.scope(survey)}; {_policy(survey.result)}")
    screen.row("settings", _settings(survey.result))


def _policy(result: Result) -> str:
    """Names the policy, and says what fails only where that is not the default."""
    gate = result.gate
    return (
        f"policy {gate.policy if gate.fail_on == 'error' and not gate.baseline else overview.policy(result)}"
    )


def _settings(result: Result) -> str:
    """Names the settings file that was read, and whatever in it can narrow the run."""
    run = result.run
    return f"{run.settings} sets {listed(run.filters, len(run.filters))}" if run.filters else run.settings


def _problems(screen: Screen, result: Result) -> None:
    shown = result.problems[:_PROBLEMS] if screen.verbosity is Verbosity.NORMAL else result.problems
    screen.gap()
    for problem in shown:
        named = problem.message.startswith(problem.input)
        screen.row("problem", problem.message if named else f"{problem.input}: {problem.message}")
        screen.row("hint", problem.hint)
    if more := len(result.problems) - len(shown):
        screen.row("", f"and {more:,} more")


def _unchecked_briefly(survey: Survey) -> str:
    """Says in one line which rules could not be checked, and how many ELF files were passed over."""
    gaps, parts = overview.gaps(survey.result), []
    if gaps:
        rules = listed(list(dict.fromkeys(rule for gap in gaps for rule in gap.rules)), 2)
        parts.append(f"{rules}{', mostly because' if len(gaps) > 1 else ':'} {gaps[0].reason}")
    if skipped := sum(files.count for files in survey.skipped.values()):
        parts.append(f"{counted(skipped, 'ELF file')} skipped")
    return "; ".join(parts)


def _loose_ends(screen: Screen, result: Result) -> None:
    for status in _STALE:
        screen.rows(status, _waivers(result, status), _ROWS)
    screen.rows("copr", _missing_builds(result), _ROWS)


def _waivers(result: Result, status: str) -> list[str]:
    return [
        f"waiver of {overview.waiver_scope(waiver)}"
        + (f", on {waiver.expires}" if status == "expired" else "")
        + (f" ({waiver.place})" if waiver.place else "")
        for waiver in result.waivers
        if waiver.status == status
    ]


def _missing_builds(result: Result) -> list[str]:
    by_state: dict[str, list[str]] = {}
    for build in overview.missing_builds(result):
        by_state.setdefault(build.state, []).append(f"{build.package} ({build.chroot})")
    return [f"{len(names):,} {state}: {listed(names)}" for state, names in by_state.items()]
