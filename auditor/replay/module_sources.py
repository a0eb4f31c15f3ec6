"""The places that hold modules, shared by every recording of a run."""

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from unwind_audit.auditor.inputs.refs import shown
from unwind_audit.auditor.replay.host import Host
from unwind_audit.auditor.replay.packaged import Packaged
from unwind_audit.auditor.replay.trees import Tree
from unwind_audit.errors import UnreadableInput
from unwind_audit.reports.model.result import Problem
from unwind_audit.unwind.elf.blob import Blob

if TYPE_CHECKING:
    from unwind_audit.auditor.sources.debuginfod import Artifact, Debuginfod

MAX_FAILED_DOWNLOADS = 3  # Then the servers are taken to be down.
_ARCHIVE_SUFFIX = ".tar.bz2"  # What `perf archive` adds to the recording's name.


class ModuleSources:
    def __init__(
        self, packaged: Packaged, sysroots: Sequence[str], debuginfod: "Debuginfod | None", host: Host
    ) -> None:
        self.host = host
        self.packaged = packaged
        self.sysroots = {shown(root): Tree(root) for root in sysroots if os.path.isdir(root)}
        self.problems: list[Problem] = []
        self._given_archives = [root for root in sysroots if not os.path.isdir(root)]
        self._archives: dict[str, dict[str, list[Blob]]] = {}
        self._debuginfod = debuginfod
        for path in self._given_archives:  # At once, so that a wrong --sysroot is never passed over.
            self._archive(path)

    def cached(self, build_id: str, recording: str) -> Iterator[Blob | None]:
        """What perf's build-id cache and the archives of it hold: binaries and debug files alike."""
        entry = f"/.build-id/{build_id[:2]}/{build_id[2:]}"
        for tree in (*self.sysroots.values(), *self.host.build_id_caches):  # A sysroot can be a cache.
            yield from (tree.open(entry + name) for name in ("/elf", "/vdso", "/debug", ""))
        beside = recording.rstrip("/") + _ARCHIVE_SUFFIX
        for path in [*self._given_archives, *([beside] if recording and os.path.isfile(beside) else [])]:
            yield from self._archive(path).get(build_id, [])

    def download(self, build_id: str, artifact: "Artifact") -> Blob | None:
        try:
            return self._debuginfod.fetch(build_id, artifact) if self._debuginfod else None
        except UnreadableInput as error:
            self.problems.append(Problem(input="debuginfod", message=error.message, hint=error.hint))
            if sum(problem.input == "debuginfod" for problem in self.problems) >= MAX_FAILED_DOWNLOADS:
                self._debuginfod = None
            return None

    def _archive(self, path: str) -> dict[str, list[Blob]]:
        if path not in self._archives:
            from unwind_audit.auditor.replay.perf_archive import read_perf_archive  # Brings in tarfile.

            self._archives[path] = {}
            try:
                self._archives[path] = read_perf_archive(path)
            except UnreadableInput as error:
                hint = "a sysroot is a directory, or the file that `perf archive` writes"
                self.problems.append(Problem(input=shown(path), message=error.message, hint=hint))
        return self._archives[path]
