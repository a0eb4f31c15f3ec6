"""Writes CSV. The first column says what a row is, so that a filter on it leaves a tidy table."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict

from unwind_audit.reports.content import headline, projections, recordings
from unwind_audit.reports.content.sources import standing
from unwind_audit.reports.content.survey import Survey
from unwind_audit.reports.model.projection import Projection
from unwind_audit.reports.model.recording import Estimate, Recording
from unwind_audit.reports.model.result import Result
from unwind_audit.text import printable

Row = Mapping[str, str | float | None]

# Sheets refer to columns by position: add at the end only.
_COLUMNS = (
    *("record", "source", "package", "version", "arch", "path"),
    *("chain", "keeps", "skips", "breaks", "leaf", "unknown", "covered_percent", "code_size", "table_size"),
    *("rule", "severity", "standing", "cause", "message", "fix"),
    *("basis", "samples", "exact", "near", "gaps", "broken", "inconclusive", "sound_low", "sound_high"),
    *("workload", "emulated", "instructions", "false_frames", "share_low", "share_high"),
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")  # Also in full width.


def pieces(result: Result) -> Iterator[str]:
    return lines(_COLUMNS, _rows(Survey(result)))


def lines(columns: Sequence[str], rows: Iterable[Row]) -> Iterator[str]:
    yield ",".join(columns) + "\n"
    line = io.StringIO()
    # With all text in quotes, a sheet that splits at semicolons cannot start a cell inside a name.
    writer = csv.writer(line, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for row in rows:
        writer.writerow([_inert(row.get(column)) for column in columns])
        yield line.getvalue()
        line.seek(0)
        line.truncate()


def _inert(value: str | float | None) -> str | float | None:
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def _rows(survey: Survey) -> Iterator[Row]:
    result = survey.result
    yield from ({"record": "caution", "message": caution} for caution in headline.cautions(survey))
    for problem in result.problems:
        yield {"record": "problem", "path": problem.input, "message": problem.message, "fix": problem.hint}
    for finding in survey.findings():
        names = ("source", "package", "arch", "path", "rule", "severity", "cause", "message", "fix")
        yield {"record": "finding", "standing": standing(finding)} | _picked(finding, names)
    for package in result.packages:
        owner = {
            "record": "binary",
            "source": package.source,
            "package": package.name,
            "version": package.version,
        }
        for binary in package.binaries:
            yield {
                **owner,
                **_picked(binary, ("path", "chain", "covered_percent", "code_size", "table_size")),
                **_picked(binary.functions, ("keeps", "skips", "breaks", "leaf", "unknown")),
                "arch": package.arch,
                "message": binary.reason,
            }
    for recording in result.recordings:
        yield from _of_recording(recording)
    for projection in result.projections:
        yield from _of_projection(projection)


def _of_recording(recording: Recording) -> Iterator[Row]:
    place = _picked(recording, ("path", "arch", "basis", "samples", "workload"))
    place["emulated"] = int(recording.emulated)
    figures = asdict(recording.outcomes) | _picked(recording, ("instructions", "false_frames"))
    yield {"record": "recording", **place, **figures, "message": recordings.emulation(recording)}
    for blame in () if recording.other_builds else recording.blame:
        yield {"record": "blame", **place, "source": blame.name, "samples": blame.samples}
    for added, estimate in recordings.steps(recording.plan):
        bounds = _bounds(estimate, recordings.expected(estimate, recording.samples), recording.samples)
        yield {"record": "estimate", **place, "source": " ".join(added), **bounds}


def _of_projection(projection: Projection) -> Iterator[Row]:
    def bounds(sound: Projection | Estimate) -> Row:
        return _bounds(sound, (sound.sound_low, sound.sound_high), projection.samples)

    place = {"workload": projection.name, "basis": "projected", **_picked(projection, ("arch", "samples"))}
    yield {"record": "projection", **place, **bounds(projection), "message": projections.origin([projection])}
    for blame in projection.blame:
        yield {"record": "projected-blame", **place, "source": blame.name, "samples": blame.samples}
    for added, estimate in recordings.steps(projection.plan):
        yield {"record": "projected-estimate", **place, "source": " ".join(added), **bounds(estimate)}


def _bounds(sound: Projection | Estimate, with_error: tuple[int, int], samples: int) -> Row:
    """Returns the columns for a range, with its shares in percent."""
    low, high = (round(100 * count / (samples or 1), 1) for count in with_error)
    return _picked(sound, ("sound_low", "sound_high")) | {"share_low": low, "share_high": high}


def _picked(value: object, names: Iterable[str]) -> dict[str, str | float | None]:
    return {name: getattr(value, name) for name in names}
