"""The stages that read packages, as jobs for an engine."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from unwind_audit.auditor.audit import shards
from unwind_audit.auditor.audit.collected import Collected
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.audit.refine import refined, refinements
from unwind_audit.auditor.audit.unread import in_package, in_unreadable_file
from unwind_audit.auditor.engine import Engine
from unwind_audit.auditor.engine.job import F, Job
from unwind_audit.auditor.inputs.refs import Kind, Listing
from unwind_audit.auditor.scan.package import ScanJob
from unwind_audit.auditor.sources.resolve import resolve
from unwind_audit.reports.model.result import Problem
from unwind_audit.rules.facts.joined import JoinedBinary


class Scanner:
    """Adds facts to `collected`, and whatever goes wrong to its problems."""

    def __init__(self, engine: Engine, collected: Collected, options: Options) -> None:
        self._engine = engine
        self._collected = collected
        self._options = options

    def first_look(self) -> None:
        """Scans each file of the inputs on its own."""
        collected, options = self._collected, self._options
        listing = resolve(collected.inputs, options.selection)
        collected.builds, collected.named = listing.builds, listing.named
        if options.shard:
            collected.fingerprint = shards.fingerprint(listing.refs)
            listing.refs = shards.select(listing.refs, *options.shard)
        self._scan(listing, "Scanning")
        if options.debuginfod:
            self._fetch_debug_files()

    def second_look(self, binaries: Iterable[JoinedBinary]) -> None:
        """Judges again those of `binaries` of which their debug file can tell more."""
        collected = self._collected
        jobs = refinements(binaries, collected.refs, self._options.verify_cfi)
        for job, refinement in self._run(jobs, "Reading debug files"):
            collected.problems += refinement.problems
            for index, codes in refinement.codes.items():
                collected.packages.update(refined(collected.packages[job.refs[index].shown], codes))

    def _scan(self, listing: Listing, title: str) -> None:
        collected = self._collected
        collected.problems += listing.problems
        collected.recordings += [ref for ref in listing.refs if ref.kind is Kind.RECORDING]
        verify_cfi = self._options.verify_cfi
        jobs = [ScanJob(ref, verify_cfi) for ref in listing.refs if ref.kind is not Kind.RECORDING]
        for job, facts in self._run(jobs, title):
            ref = job.refs[0]
            collected.problems += [
                in_package(Problem(input=ref.shown, message=text), facts) for text in facts.problems
            ]
            collected.add(replace(facts, input=ref.shown), ref)  # The cache may know it from another place.

    def _run(self, jobs: Sequence[Job[F]], title: str) -> Iterator[tuple[Job[F], F]]:
        """The jobs that succeed, as they end."""
        for number, outcome in self._engine.run(jobs, title):
            if isinstance(outcome, Problem):
                self._collected.problems.append(in_unreadable_file(outcome, jobs[number].refs[0]))
            else:
                yield jobs[number], outcome

    def _fetch_debug_files(self) -> None:
        """Scans the missing debug files that debuginfod has, and then the dwz files that they refer to."""
        from unwind_audit.auditor.sources.debuginfod import Debuginfod

        def fetch(build_ids: Iterable[str | None], title: str) -> None:
            self._scan(servers.debug_refs(sorted(set(filter(None, build_ids)))), title)

        servers = Debuginfod(self._options.debuginfod, self._options.use_cache)
        bare = (binary for binary in self._collected.joiner if not binary.debug.file and not binary.units)
        fetch((binary.facts.build_id for binary in bare), "Fetching debug files")
        links = (binary.dwz_link for binary in self._collected.joiner if not binary.debug.dwz)
        fetch((link.build_id for link in links if link), "Fetching dwz files")
