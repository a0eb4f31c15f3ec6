"""Unwinds recordings against the audited packages."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from unwind_audit.auditor.inputs.refs import Ref, shown
from unwind_audit.auditor.replay.describe import describe
from unwind_audit.auditor.replay.measured import Measured, one_pass
from unwind_audit.auditor.replay.modules import ModuleFinder
from unwind_audit.auditor.replay.options import ReplayOptions
from unwind_audit.auditor.replay.workers import passes_of_workers, workers_for
from unwind_audit.auditor.sources import checksums
from unwind_audit.errors import UnreadableInput
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Problem
from unwind_audit.rules.facts.package import PackageFacts
from unwind_audit.unwind.projection.gather import PathGatherer
from unwind_audit.unwind.projection.paths import CallPaths, merged


def module_finder(
    packages: Iterable[PackageFacts], refs: Mapping[str, Ref], options: ReplayOptions
) -> ModuleFinder:
    debuginfod = None
    if options.debuginfod:
        from unwind_audit.auditor.sources.debuginfod import Debuginfod  # Brings in requests.

        debuginfod = Debuginfod(options.debuginfod, options.use_cache)
    return ModuleFinder(packages, refs, options.sysroots, debuginfod, options.search_host)


def measure_all(
    locations: Iterable[str],
    packages: Iterable[PackageFacts],
    refs: Mapping[str, Ref],
    options: ReplayOptions,
    call_paths: dict[str, CallPaths] | None = None,
) -> tuple[tuple[Recording, ...], list[Problem]]:
    """Each recording on its own. A damaged one is a problem, and is measured as far as it can be read.

    `call_paths`, if given, receives those of each recording under its name. One process gathers them.
    """
    finder = module_finder(packages, refs, options)
    recordings, problems = [], []
    for location in dict.fromkeys(locations):
        name, gatherer = shown(location), PathGatherer()
        try:
            workers = workers_for(location, refs, options) if call_paths is None else 1
            if workers > 1:
                passes, unfound = passes_of_workers(location, workers, packages, refs, options)
                problems += unfound
            else:
                with finder.open(location, options) as opened:
                    observe = None if call_paths is None else gatherer.add
                    passes = [one_pass(opened, opened.locator(), options.walker, observe)]
        except UnreadableInput as error:
            problems.append(Problem(input=name, message=error.message, hint=error.hint))
        else:
            measured = Measured(passes)
            problems += [Problem(input=name, message=defect) for defect in measured.info.defects]
            digest = _digest(measured.info.location) if options.digests else ""
            recordings.append(replace(describe(name, measured, options.assume_rebuilt), digest=digest))
            if call_paths is not None:
                call_paths[name] = merged([gatherer.paths()])
    return tuple(recordings), list(dict.fromkeys(problems + finder.problems))


def _digest(location: str) -> str:
    """Only a regular file has one."""
    if os.path.isfile(location):
        with suppress(OSError), open(location, "rb") as file:
            return checksums.of_file(file)
    return ""
