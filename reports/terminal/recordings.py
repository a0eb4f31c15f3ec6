"""Prints recordings and projections on a terminal: briefly after an audit, and in full for `replay`."""

from collections.abc import Callable, Sequence

from unwind_audit.reports.content import overview, projections, recordings, stack_tables
from unwind_audit.reports.content.figures import brief, clipped, percent
from unwind_audit.reports.content.projections import ProjectedPlan
from unwind_audit.reports.model.recording import Advice, Recording, Share
from unwind_audit.reports.model.result import Result
from unwind_audit.reports.terminal.screen import Screen
from unwind_audit.text import counted, listed

_RECORDINGS = 3  # Of more, each gets one line.
_LINES = 20
_ADVICE = 2
_BRIEF = 3
_FULL = 8
_NAME_LENGTH = 60


def draw_briefly(screen: Screen, result: Result) -> None:
    if len(result.recordings) > _RECORDINGS:
        _draw_table(screen, result)
        return
    for recording in result.recordings:
        _headline(screen, recording)
        if not recording.other_builds:
            _main_points(screen, recording)
        screen.row("warning", overview.unrelated(result, recording))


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
    screen.row("emulated", recordings.EMULATED if any(each.emulated for each in measured) else "")
    screen.row("basis", "Estimates include the sampling error." if any(r.plan for r in measured) else "")
    screen.rows("warning", _once_each(measured, lambda each: [overview.unrelated(result, each)]), _FULL)
    screen.rows("note", _once_each(measured, lambda each: each.notes), _FULL)


def _once_each(measured: Sequence[Recording], sentences: Callable[[Recording], Sequence[str]]) -> list[str]:
    """Each sentence, with the recordings that it is about."""
    names: dict[str, list[str]] = {}
    for recording in measured:
        for sentence in filter(None, sentences(recording)):
            names.setdefault(sentence, []).append(recordings.name(recording))
    return [f"{sentence} ({listed(about, 3)})" for sentence, about in names.items()]


def draw_in_full(screen: Screen, recording: Recording) -> None:
    _headline(screen, recording)
    counts = recordings.counts(recording.outcomes)
    screen.table("", [_share(recording, count, name) for name, count in counts.items()], ">><")
    screen.row("basis", recordings.BASES[recording.basis])
    _shares(screen, "unjudged", recording, recording.inconclusive)
    _blame(screen, recording)
    screen.gap()
    _plan(screen, recording, _FULL)
    if (ceiling := recording.ceiling) and recordings.is_judged(recording):
        estimate = f"an estimated {recordings.forecast(ceiling, recording.samples)} with everything rebuilt"
        screen.row("ceiling", estimate + ("; what may remain:" if ceiling.unsound else ""))
        _shares(screen, "", recording, ceiling.unsound)
        _shares(screen, "near", recording, ceiling.inexact)
    screen.row("estimated", recordings.sframe(recording))
    screen.gap()
    _advice(screen, recording.advice)
    screen.gap()
    _walkers(screen, recording)
    _caveats(screen, recording)


def _headline(screen: Screen, recording: Recording) -> None:
    screen.heading(recordings.title(recording))
    screen.row(recordings.kind(recording), recordings.soundness(recording))
    screen.row("emulated", recordings.emulation(recording))


def _main_points(screen: Screen, recording: Recording) -> None:
    if 2 * recording.outcomes.inconclusive > recording.samples:
        _shares(screen, "unjudged", recording, recording.inconclusive[:_BRIEF])
    culprits = [f"{blame.name} ({counted(blame.samples, 'sample')})" for blame in recording.blame]
    screen.row("culprits", listed(culprits, _BRIEF))
    _plan(screen, recording, _BRIEF)
    _beyond_the_plan(screen, recording)
    _advice(screen, recording.advice[:_ADVICE])
    _caveats(screen, recording)


def _share(recording: Recording, samples: int, title: str) -> tuple[str, str, str]:
    return f"{samples:,}", percent(samples, recording.samples), title


def _shares(screen: Screen, label: str, recording: Recording, shares: Sequence[Share]) -> None:
    screen.table(label, [_share(recording, share.samples, share.title) for share in shares], ">><")


def _blame(screen: Screen, recording: Recording) -> None:
    rows = []
    for blame in recording.blame[:_FULL]:
        alone = f" (alone in {blame.alone:,})" if recordings.sees_every_culprit(recording) else ""
        rows.append(_share(recording, blame.samples, blame.name + alone))
        for function in blame.functions[:_BRIEF]:
            name = clipped(brief(function.name), _NAME_LENGTH)
            place = "" if function.module == blame.name else f" in {function.module}"
            rows.append((f"{function.samples:,}", "", f"  {name}{place}: {function.verdict}"))
    screen.gap()
    screen.table("culprits", rows, ">><")
    if rest := recording.blame[_FULL:]:
        screen.row("", f"and {listed([blame.name for blame in rest])}")


def _plan(screen: Screen, recording: Recording, limit: int) -> None:
    lines: list[str] = []
    for added, estimate in recordings.steps(recording.plan)[:limit]:
        action = "after also rebuilding" if lines else "after rebuilding"
        lines.append(f"{recordings.forecast(estimate, recording.samples)} {action} {listed(added)}")
    screen.rows("estimated", lines, limit)


def _beyond_the_plan(screen: Screen, recording: Recording) -> None:
    ceiling = recording.ceiling
    reached = {(step.sound_low, step.sound_high) for step in recording.plan[:_BRIEF]}
    if ceiling and reached and (ceiling.sound_low, ceiling.sound_high) not in reached:
        screen.row("", f"{recordings.forecast(ceiling, recording.samples)} after rebuilding everything")


def _advice(screen: Screen, advice: Sequence[Advice]) -> None:
    for each in advice:
        screen.row("advice", each.message)
        screen.row("fix", each.fix)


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


_ARCHITECTURES = 2
_WORKLOADS = 10
_STEPS = 3


def draw(screen: Screen, result: Result) -> None:
    outlooks = projections.outlooks(result)
    for outlook in outlooks[:_ARCHITECTURES]:
        screen.heading(f"What these packages do to real programs on {outlook.arch}")
        screen.rows("projected", list(map(projections.claim, outlook.projections)), _WORKLOADS)
        _projected_plan(screen, outlook)
    screen.gap()
    screen.rows("projected", list(map(projections.today, outlooks[_ARCHITECTURES:])), _WORKLOADS)
    if outlooks:
        origin = projections.origin([each for outlook in outlooks for each in outlook.projections])
        screen.row("basis", f"{projections.LEAD} {origin}")


def _projected_plan(screen: Screen, outlook: ProjectedPlan) -> None:
    stages = outlook.main_stages
    lines = []
    for number, stage in enumerate(stages[:_STEPS]):
        added = stage.added
        if number == _STEPS - 1:  # The last line stands for all the remaining steps.
            stage, added = stages[-1], [name for each in stages[number:] for name in each.added]
        action = "after also rebuilding" if number else f"for {outlook.subject} after rebuilding"
        lines.append(f"{stage.share} {action} {listed(added)}")
    screen.rows("estimated", lines, _STEPS)
