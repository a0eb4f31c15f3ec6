"""CSV. The first column says what a row is, so that a filter on it leaves a tidy table."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict

from unwind_audit.reports.content import wording
from unwind_audit.reports.content.sources import standing
from unwind_audit.reports.model.result import Result
from unwind_audit.text import printable

Row = Mapping[str, str | float | None]

# Sheets refer to columns by position: add at the end only.
_COLUMNS = (
    *("record", "source", "package", "version", "arch", "path"),
    *("chain", "keeps", "skips", "breaks", "leaf", "unknown", "covered_percent", "code_size", "table_size"),
    *("rule", "severity", "standing", "cause", "message", "fix"),
    *("basis", "samples", "exact", "near", "gaps", "broken", "inconclusive", "sound_low", "sound_high"),
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")  # Also in full width.


def pieces(result: Result) -> Iterator[str]:
    return lines(_COLUMNS, _rows(result))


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


def _rows(result: Result) -> Iterator[Row]:
    for problem in result.problems:
        yield {"record": "problem", "path": problem.input, "message": problem.message, "fix": problem.hint}
    for finding in result.findings:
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
        place = _picked(recording, ("path", "arch", "basis", "samples"))
        yield {"record": "recording", **place, **asdict(recording.outcomes)}
        for blame in recording.blame:
            yield {"record": "blame", **place, "source": blame.name, "samples": blame.samples}
        for added, estimate in wording.steps(recording):
            bounds = _picked(estimate, ("sound_low", "sound_high"))
            yield {"record": "estimate", **place, "source": " ".join(added), **bounds}


def _picked(value: object, names: Iterable[str]) -> dict[str, str | float | None]:
    return {name: getattr(value, name) for name in names}
