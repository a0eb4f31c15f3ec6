"""Prints recordings and projections on a terminal: briefly after an audit, and in full for `replay`."""

from collections.abc import Callable, Sequence

from unwind_audit.reports.content import overview, projections, recordings, stack_tables
from unwind_audit.reports.content.figures import brief, clipped, percent
from unwind_audit.reports.content.projections import ProjectedPlan
from unwind_audit.reports.model.recording import Advice, Recording, Share
from unwind_audit.reports.model.result import Result, Run
from unwind_audit.reports.terminal.screen import Screen
from unwind_audit.text import counted, listed

_RECORDINGS = 3  # Of more, each gets one line.
_LINES = 20
_ADVICE = 2
_BRIEF = 3
_FULL = 8
_NAME_LENGTH = 60
_EFFECTS = {"breaks": "breaks the chain", "skips": "hides its caller", "leaf": "has no frame"}
_ARCHITECTURES = 2
_WORKLOADS = 10


def draw_after_audit(screen: Screen, result: Result) -> None:
    """Prints the main points of each recording and projection, and ends with what a rebuild would gain."""
    if len(result.recordings) > _RECORDINGS and not screen.verbose:
        _draw_table(screen, result)
    else:
        for recording in result.recordings:
            _headline(screen, recording)
            screen.row("warning", overview.unrelated(result, recording))
            if not recording.other_builds:
                _main_points(screen, result, recording)
    _projections(screen, result)


def projected_briefly(result: Result) -> str:
    """Returns the projected share of sound stacks on the first architecture, and what would raise it."""
    outlook = next(iter(projections.outlooks(result)), None)
    if outlook is None:
        return ""
    return f"{projections.today(outlook)} {projections.promise(outlook) if outlook.main_stages else ''}"


def _draw_table(screen: Screen, result: Result) -> None:
    measured = result.recordings
    screen.heading(f"Sound stacks on {'; '.join(dict.fromkeys(map(recordings.setting, measured)))}")
    for recording in measured[:_LINES]:
        share = f"{recordings.sound_share(recording)} of {counted(recording.samples, 'sample')}"
        arch = f" ({recording.arch})" if recording.arch != measured[0].arch else ""
        rebuild, then = stack_tables.after_the_plan(recording)
        plan = f"; estimated {then.text} after rebuilding {listed(rebuild.names, 3)}" if rebuild else ""
        screen.row(recordings.kind(recording), f"{recordings.name(recording)}{arch}: {share}{plan}")
    screen.row("and", listed(list(map(recordings.name, measured[_LINES:]))))
    _cost(screen, measured)
    screen.row("emulated", recordings.EMULATED if any(each.emulated for each in measured) else "")
    screen.row("basis", "Estimates include the sampling error." if any(r.plan for r in measured) else "")
    screen.rows("warning", _once_each(measured, lambda each: [overview.unrelated(result, each)]), _FULL)
    screen.rows("note", _once_each(measured, lambda each: each.notes), _FULL)


def _once_each(measured: Sequence[Recording], sentences: Callable[[Recording], Sequence[str]]) -> list[str]:
    """Returns each sentence once, with the recordings that it is about."""
    names: dict[str, list[str]] = {}
    for recording in measured:
        for sentence in filter(None, sentences(recording)):
            names.setdefault(sentence, []).append(recordings.name(recording))
    return [f"{sentence} ({listed(about, 3)})" for sentence, about in names.items()]


def draw_replay(screen: Screen, recording: Recording, run: Run) -> None:
    """Prints the figures, the culprits, the plan and the advice. With -v it adds every outcome and walker."""
    screen.heading(recordings.title(recording))
    screen.fix(recordings.whole_stacks(recording, run), "picture")
    draw_soundness(screen, recording)
    if screen.verbose:
        counts = recordings.counts(recording.outcomes)
        screen.table("", [_share(recording, count, name) for name, count in counts.items()], ">><")
    if screen.verbose or recording.basis in ("replayed", "none"):  # A note explains inference.
        screen.row("basis", recordings.BASES[recording.basis])
    _shares(screen, "unjudged", recording, recording.inconclusive)
    _blame(screen, recording)
    screen.gap()
    _plan(screen, recording, _FULL)
    _ceiling(screen, recording)
    screen.gap()
    if screen.verbose:
        screen.row("sframe", recordings.sframe(recording))
        _walkers(screen, recording)
    _caveats(screen, recording)
    for advice in recording.advice:
        screen.gap()
        _advice(screen, advice)


def draw_soundness(screen: Screen, recording: Recording) -> None:
    """Prints the share of sound stacks, and says what a sound stack is."""
    screen.row(recordings.kind(recording), recordings.soundness(recording))
    screen.row("", overview.SOUND)
    screen.row("emulated", recordings.emulation(recording))


def _headline(screen: Screen, recording: Recording) -> None:
    screen.heading(recordings.title(recording))
    draw_soundness(screen, recording)


def _main_points(screen: Screen, result: Result, recording: Recording) -> None:
    if 2 * recording.outcomes.inconclusive > recording.samples:
        _shares(screen, "unjudged", recording, recording.inconclusive[:_BRIEF])
    culprits = [f"{blame.name} ({counted(blame.samples, 'sample')})" for blame in recording.blame]
    screen.row("culprits", listed(culprits, _BRIEF))
    for each in recording.advice if screen.verbose else _beyond_the_findings(result, recording)[:_ADVICE]:
        _advice(screen, each)
    _caveats(screen, recording)
    _plan(screen, recording, _BRIEF)
    if recording.plan and recording.ceiling and _exceeds_the_plan(recording, _BRIEF):
        screen.row(
            "", f"{recordings.forecast(recording.ceiling, recording.samples)} after rebuilding everything"
        )
    _cost(screen, [recording])


def _beyond_the_findings(result: Result, recording: Recording) -> list[Advice]:
    """Returns the advice that is not about an audited binary, whose fix stands with its finding."""
    build_ids = {module.path: module.build_id for module in recording.modules if module.build_id}
    unaudited = {build_ids.get(advice.module) for advice in recording.advice}
    for package in result.packages if unaudited - {None} else ():
        unaudited -= {binary.build_id for binary in package.binaries if binary.build_id}
    return [advice for advice in recording.advice if build_ids.get(advice.module) in unaudited]


def _share(recording: Recording, samples: int, title: str) -> tuple[str, str, str]:
    return f"{samples:,}", percent(samples, recording.samples), title


def _shares(screen: Screen, label: str, recording: Recording, shares: Sequence[Share]) -> None:
    screen.table(label, [_share(recording, share.samples, share.title) for share in shares], ">><")


def _blame(screen: Screen, recording: Recording) -> None:
    rows = []
    for blame in recording.blame[:_FULL]:
        is_known = blame.alone and recordings.sees_every_culprit(recording)
        alone = f" (the only culprit in {blame.alone:,})" if is_known else ""
        rows.append(_share(recording, blame.samples, blame.name + alone))
        for function in blame.functions[:_BRIEF]:
            name = clipped(brief(function.name), _NAME_LENGTH)
            place = (
                ""
                if function.module in (blame.name, name[1:].partition("+")[0])
                else f" in {function.module}"
            )
            effect = _EFFECTS.get(function.verdict, function.verdict)
            rows.append((f"{function.samples:,}", "", f"  {name}{place}: {effect}"))
    screen.gap()
    screen.table("culprits", rows, ">><")
    if rest := recording.blame[_FULL:]:
        screen.row("", f"and {listed([blame.name for blame in rest])}")


def _plan(screen: Screen, recording: Recording, limit: int) -> None:
    """Prints each step's estimate. A step whose estimate says nothing is joined to the next."""
    lines: list[str] = []
    packages: list[str] = []
    for added, estimate in recordings.steps(recording.plan)[:limit]:
        packages += added
        if recordings.is_informative(estimate, recording.samples):
            action = "after also rebuilding" if lines else "after rebuilding"
            lines.append(f"{recordings.forecast(estimate, recording.samples)} {action} {listed(packages)}")
            packages = []
    screen.rows("estimated", lines or ([recordings.promise(recording)] if recording.plan else []), limit)


def _ceiling(screen: Screen, recording: Recording) -> None:
    """Prints the estimate for rebuilding everything, if it adds to the plan, and what would remain."""
    ceiling = recording.ceiling
    if not (ceiling and recordings.is_judged(recording)):
        return
    if screen.verbose or _exceeds_the_plan(recording, _FULL):
        screen.row(
            "ceiling", f"{recordings.forecast(ceiling, recording.samples)} after rebuilding everything"
        )
    screen.row("remains", "A rebuild may leave these samples unsound:" if ceiling.unsound else "")
    _shares(screen, "", recording, ceiling.unsound)
    _shares(screen, "near", recording, ceiling.inexact if screen.verbose else ())


def _exceeds_the_plan(recording: Recording, steps: int) -> bool:
    """Returns whether the ceiling says something that the first steps of the plan do not."""
    ceiling = recording.ceiling
    reached = {(step.sound_low, step.sound_high) for step in recording.plan[:steps]}
    if ceiling is None or (ceiling.sound_low, ceiling.sound_high) in reached:
        return False
    return recordings.is_informative(ceiling, recording.samples)


def _cost(screen: Screen, measured: Sequence[Recording]) -> None:
    costs = [
        f"{added} instructions in {recordings.name(recording)}"
        for recording in measured
        if (added := recordings.added_instructions(recording))
    ]
    screen.rows("cost", ["The flag is forecast to add:", *costs] if costs else [], _LINES)


def _advice(screen: Screen, advice: Advice) -> None:
    screen.row("advice", advice.message)
    screen.fix(advice.fix)


def _walkers(screen: Screen, recording: Recording) -> None:
    screen.row("walker", recording.walker)
    if recording.agreement:
        screen.row("agreement", recordings.agreement(recording.agreement))
    if recording.walkers:
        rows = [("walker", "sound", *recordings.OUTCOMES)]
        for variant in recording.walkers:
            counts = (f"{count:,}" for count in recordings.counts(variant.outcomes).values())
            rows.append((variant.walker, percent(variant.outcomes.sound, recording.samples), *counts))
        screen.table("replayed", rows, "<>>>>>>")
        screen.row("", recordings.walkers_remark(recording))


def _caveats(screen: Screen, recording: Recording) -> None:
    missing = recordings.missing_modules(recording)
    if not any(path in note for path in missing[:_FULL] for note in recording.notes):
        screen.row("not found", listed(missing))
    screen.rows("note", recording.notes, _FULL)


def _projections(screen: Screen, result: Result) -> None:
    outlooks = projections.outlooks(result)
    in_full = len(outlooks) if screen.verbose else _ARCHITECTURES
    for outlook in outlooks[:in_full]:
        screen.heading(f"What these packages do to real programs on {outlook.arch}")
        screen.rows("projected", list(map(projections.claim, outlook.projections)), _WORKLOADS)
        _projected_plan(screen, outlook)
    screen.rows("projected", list(map(projections.today, outlooks[in_full:])), _WORKLOADS)
    if outlooks:
        origin = projections.origin([each for outlook in outlooks for each in outlook.projections])
        screen.row("basis", f"{overview.PROJECTED} {origin}")


def _projected_plan(screen: Screen, outlook: ProjectedPlan) -> None:
    stages = outlook.main_stages
    lines = []
    for number, stage in enumerate(stages[:_BRIEF]):
        added = stage.added
        if number == _BRIEF - 1:  # The last line stands for all the remaining steps.
            stage, added = stages[-1], [name for each in stages[number:] for name in each.added]
        action = "after also rebuilding" if number else f"for {outlook.subject} after rebuilding"
        lines.append(f"{stage.share} {action} {listed(added)}")
    screen.rows("estimated", lines, _BRIEF)
