"""Writes a Diff in each of its formats."""

from collections.abc import Iterable
from dataclasses import asdict
from itertools import chain

from unwind_audit.reports.ci import spreadsheet
from unwind_audit.reports.content import recordings
from unwind_audit.reports.diff import content, costs, effects, proposal, terminal
from unwind_audit.reports.model.codec import to_json
from unwind_audit.reports.model.diff import Diff, Effect, Timing
from unwind_audit.reports.proposal import markup
from unwind_audit.reports.terminal.screen import Screen

FORMATS = ("text", "json", "html", "markdown", "wiki", "csv")

_COLUMNS = (
    *("source", "package", "arch", "change", "old_version", "new_version"),
    *("old_code", "new_code", "old_tables", "new_tables", "details"),
    *("workload", "basis", "emulated", "old_samples", "new_samples", "old_sound", "new_sound"),
    *("forecast_low", "forecast_high", "old_instructions", "new_instructions"),
    *("cost_forecast_low", "cost_forecast_high", "time_change", "time_change_low", "time_change_high"),
)


def pieces_with_charts(diff: Diff, format: str, stem: str | None) -> tuple[Iterable[str], dict[str, str]]:
    """Returns the text of a file named `stem`, and the SVG files, by name, that it expects beside it."""
    if format in ("markdown", "wiki"):
        return markup.write(proposal.blocks(diff), format, stem)
    return {"text": _text, "json": _json, "html": _html, "csv": _csv}[format](diff), {}


def _text(diff: Diff) -> Iterable[str]:
    screen = Screen()
    terminal.draw(screen, diff)
    return [screen.text()]


def _json(diff: Diff) -> Iterable[str]:
    return [to_json(diff)]


def _csv(diff: Diff) -> Iterable[str]:
    unread = (
        {"package": problem.input, "change": "unreadable", "details": problem.message}
        for problem in diff.old.problems + diff.new.problems
    )
    changes = (
        asdict(each) | asdict(each.sizes) | {"details": content.what_changed(each.details)}
        for each in diff.changes
    )
    warnings = (*effects.cautions(diff), *costs.other_differences(diff))
    cautions = ({"change": "caution", "details": each} for each in warnings)
    measured = map(_effect_row, effects.weighed(diff).effects)
    return spreadsheet.lines(
        _COLUMNS, chain(cautions, unread, changes, measured, map(_timing_row, diff.timings))
    )


def _timing_row(timing: Timing) -> spreadsheet.Row:
    figures = {"time_change": timing.change, "time_change_low": timing.low, "time_change_high": timing.high}
    return {"change": "timing", "workload": timing.name, **figures}


def _effect_row(effect: Effect) -> spreadsheet.Row:
    old, new = effect.old, effect.new
    low, high = recordings.expected(effect.forecast, old.samples) if effect.forecast else (None, None)
    is_emulated = effects.is_emulated(effect)
    return asdict(effect.sizes) | {
        "arch": effect.arch,
        "change": "effect",
        "details": recordings.EMULATED if is_emulated else "",
        "workload": new.workload or new.path,
        "basis": effects.kind(effect),
        "emulated": int(is_emulated),
        "old_samples": old.samples,
        "new_samples": new.samples,
        "old_sound": old.outcomes.sound,
        "new_sound": new.outcomes.sound,
        "forecast_low": low,
        "forecast_high": high,
        "old_instructions": old.instructions,
        "new_instructions": new.instructions,
        "cost_forecast_low": effect.cost_forecast.low if effect.cost_forecast else None,
        "cost_forecast_high": effect.cost_forecast.high if effect.cost_forecast else None,
    }


def _html(diff: Diff) -> Iterable[str]:
    from unwind_audit.reports.diff import html  # Jinja is slow to import.

    return [html.render(diff)]
