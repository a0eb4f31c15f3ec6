"""Defines a job, the unit of work that an engine runs and caches, and how jobs are batched and attempted."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

from unwind_audit.auditor.inputs.refs import Ref, shown
from unwind_audit.auditor.sources.opening import with_failover
from unwind_audit.errors import Error
from unwind_audit.reports.model.result import Problem


class Facts(Protocol):
    """Holds what a job finds out, as a dataclass that can be pickled and stored as JSON."""

    @property
    def problems(self) -> tuple[object, ...]:
        """Returns what went wrong. If anything did, the facts are used but not cached."""


F = TypeVar("F", bound=Facts)
F_co = TypeVar("F_co", bound=Facts, covariant=True)


class Job(Protocol[F_co]):
    """Describes picklable work, whose facts depend on nothing but `purpose` and the contents of `refs`."""

    @property
    def refs(self) -> tuple[Ref, ...]:
        """Returns the files that it reads. A failure is a problem of the first."""

    @property
    def purpose(self) -> str:
        """Tells apart jobs that read the same files."""

    @property
    def gives(self) -> type[F_co]:
        """Returns the class that the cache makes of its entry."""

    def run(self) -> F_co:
        """Raises `Error` for bad input."""


class QueuedJob(NamedTuple):
    number: int  # The job's place in the caller's list.
    job: Job[Facts]
    size: int  # Of the files that it reads, as far as known.

    @property
    def remote(self) -> bool:
        return any(ref.remote for ref in self.job.refs)


Outcome = Facts | Problem

BATCH_JOBS = 32
BATCH_BYTES = 1 << 20
BATCHES_PER_WORKER = 4  # At least, so that the workers finish together.
REPORT_IT = "this is a bug in unwind-audit; please report it with this file"


def task_of(number: int, job: Job[Facts]) -> QueuedJob:
    return QueuedJob(number, job, sum(map(_size, job.refs)))


def _size(ref: Ref) -> int:
    if ref.remote:
        return ref.size or BATCH_BYTES
    try:
        return os.stat(ref.location).st_size
    except OSError:
        return 0


def batches(tasks: Sequence[QueuedJob], workers: int) -> Iterator[list[QueuedJob]]:
    """Yields the largest jobs first, so that none runs alone at the end, and tiny ones in batches."""
    longest = min(BATCH_JOBS, max(1, len(tasks) // (workers * BATCHES_PER_WORKER)))
    batch: list[QueuedJob] = []
    size = 0
    for task in sorted(tasks, key=lambda task: -task.size):
        batch.append(task)
        size += task.size
        if size >= BATCH_BYTES or len(batch) == longest:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def problem(job: Job[Facts], message: str, hint: str = "") -> Problem:
    return Problem(input=job.refs[0].shown, message=shown(message), hint=shown(hint))


def attempt(job: Job[Facts]) -> Outcome:
    """Runs a job. Whatever goes wrong becomes a problem of this job alone."""
    try:
        return with_failover(job.run)
    except Error as error:
        return problem(job, error.message, error.hint)
    except OSError as error:
        return problem(job, error.strerror or str(error))
    except MemoryError:
        return problem(job, "ran out of memory", "use fewer workers (-j)")
    except Exception as error:
        return problem(job, f"internal error: {_describe(error)}", REPORT_IT)


def _describe(error: Exception) -> str:
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({os.path.basename(frame.filename)}:{frame.lineno})"
