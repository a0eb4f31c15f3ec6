"""Runs the stages of an audit that read packages, as jobs for an engine."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from unwind_audit.auditor.audit import shards
from unwind_audit.auditor.audit.collected import Collected
from unwind_audit.auditor.audit.installed import InstalledFiles, selected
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

Wanted = Iterable[tuple[JoinedBinary, str]]  # Binaries, each with the build-id of a file that it needs.


class Scanner:
    """Adds facts to `collected`, and whatever goes wrong to its problems."""

    def __init__(self, engine: Engine, collected: Collected, options: Options, judge: bool = True) -> None:
        self._engine = engine
        self._judge = judge
        self._collected = collected
        self._options = options
        self._installed = InstalledFiles()
        self._has_installed_debug_files = False

    def first_look(self) -> None:
        """Scans each file of the inputs on its own."""
        collected, options = self._collected, self._options
        listing = resolve(collected.inputs, options.selection)
        collected.builds, collected.named = listing.builds, listing.named
        collected.warnings = listing.warnings
        if options.shard:
            collected.fingerprint = shards.fingerprint(listing.refs)
            listing.refs = shards.select(listing.refs, *options.shard)
        self._scan(listing, "Scanning")
        collected.problems += self._installed.problems
        if not self._judge:  # A replay looks for the debug files that it needs.
            return
        if self._has_installed_debug_files:
            self._add_debug_files(self._installed_debug_files, "Reading installed")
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

    def _scan(self, listing: Listing, title: str, is_found_for_a_binary: bool = False) -> None:
        """Scans the files. No rule judges where a debug file lies that the user did not name."""
        collected = self._collected
        collected.problems += listing.problems
        collected.recordings += [ref for ref in listing.refs if ref.kind is Kind.RECORDING]
        verify_cfi = self._options.verify_cfi
        jobs = [
            ScanJob(ref, verify_cfi, self._judge) for ref in listing.refs if ref.kind is not Kind.RECORDING
        ]
        for job, facts in self._run(jobs, title):
            ref = job.refs[0]
            collected.problems += [
                in_package(Problem(input=ref.shown, message=text), facts) for text in facts.problems
            ]
            facts = replace(facts, input=ref.shown)  # The cache may know it from another place.
            facts = selected(self._installed.with_owner(facts, ref), ref, self._options.selection)
            if is_found_for_a_binary:
                facts = replace(facts, debug_files=tuple(replace(f, installed="") for f in facts.debug_files))
            self._has_installed_debug_files = self._has_installed_debug_files or any(
                b.installed and b.build_id and self._installed.debug_file(ref, b.build_id)
                for b in facts.binaries
            )
            collected.add(facts, ref)

    def _run(self, jobs: Sequence[Job[F]], title: str) -> Iterator[tuple[Job[F], F]]:
        """Yields the jobs that succeed, as they end, and notes the others as problems."""
        for number, outcome in self._engine.run(jobs, title):
            if isinstance(outcome, Problem):
                self._collected.problems.append(in_unreadable_file(outcome, jobs[number].refs[0]))
            else:
                yield jobs[number], outcome

    def _add_debug_files(self, find: Callable[[Wanted], Listing], verb: str) -> None:
        """Scans the missing debug files that `find` has, and then the dwz files that they refer to."""
        collected = self._collected
        bare = (binary for binary in collected.joiner if not binary.debug.file and not binary.units)
        self._scan(find((b, id) for b in bare if (id := b.facts.build_id)), f"{verb} debug files", True)
        split = (binary for binary in collected.joiner if not binary.debug.dwz)
        self._scan(find((b, b.dwz_link.build_id) for b in split if b.dwz_link), f"{verb} dwz files", True)

    def _installed_debug_files(self, wanted: Wanted) -> Listing:
        refs = self._collected.refs
        found = (
            self._installed.debug_file(refs[b.package.input], build_id, b.dwz_link.path if b.dwz_link else "")
            for b, build_id in wanted
            if b.facts.installed
        )
        return Listing([ref for ref in dict.fromkeys(filter(None, found)) if ref.shown not in refs])

    def _fetch_debug_files(self) -> None:
        from unwind_audit.auditor.sources.debuginfod import Debuginfod

        servers = Debuginfod(self._options.debuginfod, self._options.use_cache)
        self._add_debug_files(lambda wanted: servers.debug_refs(sorted({id for _, id in wanted})), "Fetching")
