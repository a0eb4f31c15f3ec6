"""Defines the functions behind the public names of `unwind_audit`."""

import os
from collections.abc import Iterable

from unwind_audit.auditor.audit import pipeline
from unwind_audit.auditor.audit.options import FailOn, Options
from unwind_audit.auditor.inputs.refs import Selection
from unwind_audit.auditor.store import saved_results
from unwind_audit.errors import UsageError
from unwind_audit.reports import formats
from unwind_audit.reports.model.result import Result

__all__ = ["Result", "audit", "load_result", "render"]

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]


def audit(
    paths: Paths,
    *,
    policy: Path = "default",
    waivers: Paths = (),
    baseline: Path | None = None,
    fail_on: FailOn = "error",
    arches: str | Iterable[str] = (),
    packages: str | Iterable[str] = (),
    samples: Paths = (),
    assume_rebuilt: str | Iterable[str] = (),
    verify_cfi: bool = False,
    run: str | Iterable[str] = (),
    workloads: Paths = (),
    base: Paths = (),
    kernel: Path | None = None,
    jobs: int | None = None,
    cache: bool = True,
) -> Result:
    """Does what `unwind-audit audit` does with the options of these names, but prints and writes nothing.

    An unreadable input is one of `result.problems`. A bad argument, policy or waiver file raises `Error`.
    """
    inputs = _strings(paths)
    if not inputs:
        raise UsageError("no path was given")
    if jobs is not None and jobs < 1:
        raise UsageError(f"jobs must be at least 1, not {jobs}")
    options = Options(
        selection=Selection(_strings(arches), _strings(packages)),
        policy=os.fspath(policy),
        waivers=_strings(waivers),
        baseline=None if baseline is None else os.fspath(baseline),
        fail_on=fail_on,
        samples=_strings(samples),
        assume_rebuilt=_strings(assume_rebuilt),
        verify_cfi=verify_cfi,
        run=_strings(run),
        workloads=_strings(workloads),
        base=_strings(base),
        kernel=None if kernel is None else os.fspath(kernel),
        jobs=jobs,
        use_cache=cache,
    )
    return saved_results.in_memory(pipeline.audit(inputs, options))


def load_result(path: Path) -> Result:
    """Opens a .json or .json.gz result of this or any earlier release."""
    return saved_results.load_result(os.fspath(path), keep=tuple)


def render(result: Result, format: str) -> str:
    """Returns the document that `--format` would print."""
    if format not in formats.FORMATS:
        raise UsageError(f"unknown format {format!r}", f"choose from {', '.join(formats.FORMATS)}")
    return formats.render(result, format)


def _strings(given: Paths) -> tuple[str, ...]:
    return tuple(os.fspath(path) for path in ([given] if isinstance(given, str | os.PathLike) else given))
