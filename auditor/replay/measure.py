"""Unwinds recordings against the audited packages."""

from collections.abc import Iterable, Mapping

from unwind_audit.auditor.inputs.refs import Ref, shown
from unwind_audit.auditor.replay.describe import describe
from unwind_audit.auditor.replay.modules import ModuleFinder
from unwind_audit.auditor.replay.options import ReplayOptions
from unwind_audit.errors import UnreadableInput
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Problem
from unwind_audit.rules.facts.package import PackageFacts
from unwind_audit.unwind.blame.totals import RecordingTotals, walk_samples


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
) -> tuple[tuple[Recording, ...], list[Problem]]:
    """Each recording on its own. A damaged one is a problem, and is measured as far as it can be read."""
    finder = module_finder(packages, refs, options)
    recordings, problems = [], []
    for location in dict.fromkeys(locations):
        name = shown(location)
        try:
            with finder.open(location, options) as recording:
                locator, totals = recording.locator(), RecordingTotals()
                for chains in walk_samples(recording, locator, options.walker):
                    totals.add(chains)
        except UnreadableInput as error:
            problems.append(Problem(input=name, message=error.message, hint=error.hint))
        else:
            problems += [Problem(input=name, message=defect) for defect in recording.info.defects]
            recordings.append(describe(name, recording.info, totals, locator, options))
    return tuple(recordings), problems + list(finder.problems)
