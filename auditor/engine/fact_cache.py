"""Remembers the facts of jobs that have been run before on the same bytes."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from unwind_audit.auditor.engine.job import Facts, Job, QueuedJob
from unwind_audit.auditor.inputs.refs import Kind, Ref
from unwind_audit.auditor.sources import checksums
from unwind_audit.auditor.sources.opening import open_regular
from unwind_audit.auditor.store import converter
from unwind_audit.auditor.store.database import FactDatabase
from unwind_audit.auditor.store.version import scanner_version
from unwind_audit.auditor.system.process import in_threads
from unwind_audit.errors import Error
from unwind_audit.rules.facts.package import PackageFacts

_SELF_NAMING = (Kind.RPM, Kind.DEB)  # The facts of other files depend on where they lie, too.
_FORGEABLE = ("md5:", "sha1:")
_THREADED_BYTES = 1 << 20  # Files from this size are hashed in parallel.


@dataclass(slots=True)
class _LocalFile:
    """Describes a file as this run first saw it."""

    stamp: int | None
    digest: str = ""


class FactCache:
    """Finds facts by a file's checksum, since its name, size and date prove nothing about its bytes."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._scanner = scanner_version()
        self._store = FactDatabase(self._scanner)
        self._files: dict[str, _LocalFile] = {}

    def close(self) -> None:
        self._store.close()

    def recall(self, tasks: Sequence[QueuedJob]) -> Iterator[tuple[QueuedJob, Facts | None]]:
        """Yields each task, in any order, with its facts if they are known."""
        large = []
        for task in tasks:
            self._notice(task.job)
            if not self._store.knows_size(task.size):  # This spares a first run from reading all twice.
                yield task, None
            elif task.size >= _THREADED_BYTES and not task.remote:
                large.append(task)
            else:
                yield task, self._load(task.job, self._key(task.job))
        for task, key in in_threads(lambda task: self._key(task.job), large, self._threads):
            yield task, self._load(task.job, key)

    def keep(self, task: QueuedJob, facts: Facts) -> None:
        if facts.problems:  # The cause may pass, as a full disk does.
            return
        for position, ref in enumerate(task.job.refs):
            if not ref.remote:
                file = self._files[ref.location]
                if file.stamp != _stamp(ref):
                    return
                read = facts.digest if isinstance(facts, PackageFacts) and position == 0 else ""
                file.digest = ref.checksum or read or file.digest  # What the job has just read and verified.
        if key := self._key(task.job):
            self._store.put(
                key, task.size, json.dumps(converter.to_plain(facts), separators=(",", ":")).encode()
            )

    def _notice(self, job: Job[Facts]) -> None:
        for ref in job.refs:
            if not ref.remote:
                stamp, file = _stamp(ref), self._files.get(ref.location)
                if file is None or file.stamp != stamp:
                    self._files[ref.location] = _LocalFile(stamp)

    def _load(self, job: Job[Facts], key: bytes | None) -> Facts | None:
        if key and (data := self._store.get(key)):
            with suppress(ValueError, Error):
                return converter.from_plain(json.loads(data), job.gives)
        return None

    def _key(self, job: Job[Facts]) -> bytes | None:
        """Returns the job's key, or None if nothing vouches for the contents of one of its files."""
        parts = [self._scanner, job.purpose]
        for ref in job.refs:
            if not (content := self._content(ref)):
                return None
            parts += [ref.kind.value, content]
            if ref.kind not in _SELF_NAMING or content.startswith(_FORGEABLE):
                parts += [ref.location, ref.root]
        return hashlib.sha256(ascii(parts).encode()).digest()

    def _content(self, ref: Ref) -> str:
        if ref.remote:
            return ref.checksum or (ref.revision and f"{ref.location} {ref.revision}")
        if ref.kind is Kind.LINK:
            return ""
        file = self._files[ref.location]
        if not file.digest:
            with suppress(Error, OSError), open_regular(ref.location) as opened:
                file.digest = checksums.of_file(opened, ref.checksum)
        return file.digest if ref.checksum in ("", file.digest) else ""


def _stamp(ref: Ref) -> int | None:
    """Shows whether a file changed during this run."""
    try:
        status = os.stat(ref.location)
    except OSError:
        return None
    return hash((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
