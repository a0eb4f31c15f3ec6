"""Reads the JSON of hyperfine and pyperf, and compares the benchmarks of two such files."""

import gzip
import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from statistics import fmean
from typing import Any

from unwind_audit.auditor.commands.diff.pairing import paired
from unwind_audit.auditor.inputs.refs import Problems, shown
from unwind_audit.errors import LimitExceeded, MalformedInput, UnreadableInput
from unwind_audit.frozen import frozen
from unwind_audit.intervals import percent_change
from unwind_audit.reports.model.diff import Diff, Timing
from unwind_audit.text import listed

MAX_BYTES = 64 << 20
_SHORTEST, _LONGEST = 1e-15, 1e9  # Seconds.
_HOW_TO_SAVE = "save it with `hyperfine --export-json FILE` or `python -m pyperf ... --output FILE`"


@frozen
class _Benchmark:
    name: str
    seconds: list[float]  # One for each process, since the values of one process are not independent.
    failed_runs: int = 0
    unit: str = "second"
    processor: str = ""


def with_timings(diff: Diff, files: Iterable[tuple[str, str]]) -> Diff:
    """Adds the benchmarks of each pair of files. What cannot be compared becomes a problem or a note."""
    timings: list[Timing] = []
    notes: list[str] = []
    before, after = Problems(), Problems()
    for old_file, new_file in files:
        old, new = _read_noting(old_file, before), _read_noting(new_file, after)
        if not (old and new):
            continue
        pairs = paired(old, new, lambda each: each.name)
        both = [(first, second) for first, second in pairs if first and second]
        notes += _remarks(pairs, shown(old_file), shown(new_file))
        if not any(first.unit == second.unit == "second" for first, second in both):
            message = f"it has no timed benchmark in common with {shown(old_file)}"
            after.complain(shown(new_file), message, "give the same names on both sides (hyperfine's -n)")
        for first, second in both:
            usable = _is_usable(first, old_file, before), _is_usable(second, new_file, after)
            if all(usable):
                timings.append(_compared(first, second))
    return replace(
        diff,
        timings=tuple(timings),
        complete=diff.complete and not (before or after),
        old=replace(diff.old, problems=(*diff.old.problems, *before)),
        new=replace(diff.new, problems=(*diff.new.problems, *after)),
        notes=(*diff.notes, *notes),
    )


def _compared(old: _Benchmark, new: _Benchmark) -> Timing:
    change, low, high = (round(each, 3) for each in percent_change(old.seconds, new.seconds))
    return Timing(
        name=new.name,
        change=change,
        low=low,
        high=high,
        old_seconds=fmean(old.seconds),
        new_seconds=fmean(new.seconds),
        old_runs=len(old.seconds),
        new_runs=len(new.seconds),
    )


def _is_usable(benchmark: _Benchmark, file: str, problems: Problems) -> bool:
    """Tells whether the benchmark can be compared. A fault that prevents it is added to `problems`."""
    name, runs = benchmark.name, len(benchmark.seconds)
    if benchmark.unit != "second":
        return False
    if benchmark.failed_runs:
        fault = f"{name} failed in {benchmark.failed_runs:,} of {runs:,} runs"
        hint = "repair the benchmark, and time it again"
    elif runs < 2:
        fault, hint = f"{name} has fewer than two runs", "run it more often, so that its error can be known"
    elif not all(_SHORTEST < seconds < _LONGEST for seconds in benchmark.seconds):
        fault, hint = (
            f"{name} has a run with no usable time",
            "give it more work, or hyperfine's --shell=none",
        )
    else:
        return True
    problems.complain(shown(file), f"{fault}, and is left out", hint)
    return False


def _remarks(pairs: list[tuple[_Benchmark | None, _Benchmark | None]], *files: str) -> Iterator[str]:
    for side, file in enumerate(files):
        if alone := [each.name for pair in pairs if None in pair and (each := pair[side])]:
            yield f"Only {file} has {listed(alone, 50)}, so there is no timing to compare with."
    both = [(old, new) for old, new in pairs if old and new]
    if untimed := [new.name for old, new in both if not old.unit == new.unit == "second"]:
        yield f"These benchmarks do not measure time, and are left out: {listed(untimed, 50)}."
    for old, new in both[:1]:
        if old.processor and new.processor and old.processor != new.processor:
            yield (
                f"{files[0]} was timed on {old.processor} and {files[1]} on {new.processor}, "
                "so their difference is not the flag's cost."
            )


def _read_noting(path: str, problems: Problems) -> list[_Benchmark]:
    with problems.noting(shown(path)):
        return _read(path)
    return []


def _read(path: str) -> list[_Benchmark]:
    try:
        with (gzip.open if path.endswith(".gz") else open)(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UnreadableInput(
            f"cannot read the timings: {getattr(error, 'strerror', '') or error}"
        ) from error
    if len(data) > MAX_BYTES:
        raise LimitExceeded(f"a file of timings may have at most {MAX_BYTES >> 20} MiB")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise MalformedInput(f"the timings are damaged, or are not JSON: {error}", _HOW_TO_SAVE) from error
    try:
        benchmarks = list(_of_pyperf(document) if "benchmarks" in document else _of_hyperfine(document))
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise MalformedInput("it is not what hyperfine or pyperf writes", _HOW_TO_SAVE) from error
    if not benchmarks:
        raise MalformedInput("it holds no benchmark", _HOW_TO_SAVE)
    return benchmarks


def _of_hyperfine(document: Any) -> Iterator[_Benchmark]:
    for result in document["results"]:
        failed = sum(code != 0 for code in result.get("exit_codes", ()))  # It is null after a signal.
        yield _Benchmark(str(result["command"]), list(map(float, result["times"])), failed)


def _of_pyperf(document: Any) -> Iterator[_Benchmark]:
    for benchmark in document["benchmarks"]:
        metadata = document.get("metadata", {}) | benchmark.get("metadata", {})
        seconds = [fmean(run["values"]) for run in benchmark["runs"] if run.get("values")]  # Not calibration.
        unit, processor = str(metadata.get("unit", "second")), str(metadata.get("cpu_model_name", ""))
        yield _Benchmark(str(metadata["name"]), seconds, unit=unit, processor=processor)
