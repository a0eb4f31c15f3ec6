"""Goes through saved results, oldest first, and makes the document of `track`."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from unwind_audit.auditor.commands.track.progress import Usage, build_order
from unwind_audit.auditor.commands.track.rebuild import Layer, Rebuild
from unwind_audit.auditor.inputs.refs import Problems, Selection, shown
from unwind_audit.auditor.store.saved_results import load_whole_result
from unwind_audit.errors import UnreadableInput
from unwind_audit.release import VERSION
from unwind_audit.reports.content.sources import CHAIN_RULES
from unwind_audit.reports.model.result import Result, Run
from unwind_audit.reports.model.track import STATES, Snapshot, Track, TrackedSource
from unwind_audit.rules.causes.catalogue import FLAG_MISSING, FLAGS_IGNORED, FLAGS_IGNORED_UNLIKE_OTHERS
from unwind_audit.text import counted, listed

_OLDEST_FIRST = "give the results oldest first"


def track(paths: Sequence[str], selection: Selection) -> Track:
    """Returns the state of the rebuild. Only an unreadable first result raises: a later one is a problem."""
    tracker = _Tracker(selection)
    for path in paths:
        try:
            tracker.add(shown(path), load_whole_result(path, CHAIN_RULES))
        except UnreadableInput as error:
            if not tracker.history:
                raise
            tracker.problems.complain(path, error.message.removeprefix(f"{shown(path)}: "), error.hint)
    names = tuple(map(shown, paths))
    today = datetime.now(UTC).date().isoformat()
    sources = tracker.sources
    if tracker.history[-1].counts["done"] > tracker.history[0].counts["done"]:
        sources = list(map(_with_flag_offered, sources))
    return Track(
        complete=not tracker.problems,
        needs_work=any(source.state == "needs-work" for source in tracker.sources),
        run=Run(
            version=VERSION, date=today, command=shlex.join(["unwind-audit", "track", *names]), inputs=names
        ),
        sources=tuple(sources),
        order=build_order(tracker.sources),
        history=tuple(tracker.history),
        problems=tuple(tracker.problems),
        notes=(*tracker.notes, *_without_cause(tracker.sources)),
    )


class _Tracker:
    """Takes one result at a time, and keeps only its snapshot."""

    _usage: Usage

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._rebuild = Rebuild(selection)
        self.sources: list[TrackedSource] = []
        self.history: list[Snapshot] = []
        self.problems = Problems()
        self.notes: list[str] = []

    def add(self, name: str, result: Result) -> None:
        layer = self._rebuild.add(result)
        if layer.is_whole and not layer.other_arches:
            self._usage = Usage(result, self._selection)
        self.sources = list(map(self._usage.weighed, self._rebuild.sources()))
        self._check(name, result, layer)
        counts = Counter(source.state for source in self.sources)
        done = {(source.name, source.arch) for source in self.sources if source.state == "done"}
        snapshot = Snapshot(
            date=result.run.date,
            input=name,
            counts={state: counts[state] for state in STATES},
            programs=self._usage.programs,
            programs_done=self._usage.programs_done(self._rebuild.with_faulty_libraries()),
            workloads=tuple(self._usage.workloads(done)),
        )
        self.history.append(snapshot)

    def _check(self, name: str, result: Result, layer: Layer) -> None:
        """Names whatever makes the result unfit to lie over the earlier ones."""
        complain = self.problems.complain
        if not result.complete:
            unread = listed([problem.input for problem in result.problems])
            complain(
                name, f"its audit is incomplete, and could not read {unread}", "repair that, and audit again"
            )
        if not self.history and not self.sources:
            complain(name, "it has no package with code to track", "check the result, --arch and --package")
        if layer.other_arches:
            theirs, ours = listed(sorted(layer.other_arches)), listed(sorted(self._rebuild.arches)) or "none"
            message = f"it has packages of another architecture, {theirs}, and the first result has {ours}"
            complain(name, message, "track each architecture by itself, or choose one with --arch")
        before = self.history[-1] if self.history else None
        older = sorted(set(layer.older))
        if before and result.run.date and result.run.date < before.date:
            message = (
                f"it is out of order: it is of {result.run.date}, and {before.input} is of {before.date}"
            )
            complain(name, message, _OLDEST_FIRST)
        elif older and not layer.newer:
            message = f"it is out of order: it has older builds of {listed(older)} than the results before it"
            complain(name, message, _OLDEST_FIRST)
        elif older:
            self.notes.append(f"{name} goes back to an older build of {listed(older)}.")


def _with_flag_offered(source: TrackedSource) -> TrackedSource:
    """Corrects the cause of a package that was offered the flag, as the packages repaired so far show.

    Only an RPM records the flags that it was offered, so the audit of a .deb could not tell.
    """
    findings = tuple(
        replace(each, cause=FLAGS_IGNORED.id, fix=FLAGS_IGNORED_UNLIKE_OTHERS)
        if each.cause == FLAG_MISSING.id
        else each
        for each in source.findings
    )
    cause = FLAGS_IGNORED.id if source.cause == FLAG_MISSING.id and findings else source.cause
    return replace(source, cause=cause, findings=findings)


def _without_cause(sources: Sequence[TrackedSource]) -> Iterator[str]:
    policies = Counter(each.policy for each in sources if each.state == "needs-work" and not each.cause)
    for policy, count in policies.items():
        yield (
            f"The cause is not known for {counted(count, 'package')}, because the policy `{policy}` "
            "does not ask for the chain there. Audit under one that does, such as `default`."
        )
