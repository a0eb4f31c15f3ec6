"""What every way of running jobs shares: their order, their batches and how one is run."""

import os
from collections.abc import Iterator, Sequence

from unwind_audit.auditor.engine.job import Facts, Job, Task
from unwind_audit.auditor.inputs.refs import Ref, shown
from unwind_audit.auditor.sources.opening import with_failover
from unwind_audit.errors import Error
from unwind_audit.reports.model.result import Problem

Outcome = Facts | Problem

BATCH_JOBS = 32
BATCH_BYTES = 1 << 20
BATCHES_PER_WORKER = 4  # At least, so that the workers finish together.
REPORT_IT = "this is a bug in unwind-audit; please report it with this file"


def task_of(number: int, job: Job[Facts]) -> Task:
    return Task(number, job, sum(map(_size, job.refs)))


def _size(ref: Ref) -> int:
    if ref.remote:
        return ref.size or BATCH_BYTES
    try:
        return os.stat(ref.location).st_size
    except OSError:
        return 0


def batches(tasks: Sequence[Task], workers: int) -> Iterator[list[Task]]:
    """The largest first, so that none is left to run alone at the end; tiny ones travel together."""
    longest = min(BATCH_JOBS, max(1, len(tasks) // (workers * BATCHES_PER_WORKER)))
    batch: list[Task] = []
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
    """Whatever goes wrong is a problem of this job alone."""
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
