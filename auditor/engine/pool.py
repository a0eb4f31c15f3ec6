"""Runs jobs in worker processes on this machine.

Neither multiprocessing nor concurrent.futures can say which job killed a worker, or end one that hangs.
They also either fork a process that may have threads, or import the caller's main module again.
"""

import os
import selectors
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress

from unwind_audit.auditor.engine.job import REPORT_IT, Outcome, QueuedJob, batches, problem
from unwind_audit.auditor.engine.worker import receive, send
from unwind_audit.auditor.system.process import seconds
from unwind_audit.errors import Error

MAX_JOB_SECONDS = 900  # And as much again for each JOB_BYTES_PER_PERIOD that the job reads.
JOB_BYTES_PER_PERIOD = 50 << 20
MAX_DOWNLOADS = 8  # At once.
MAX_DOWNLOADS_FROM_MIRRORS = 3  # As dnf has it: public mirrors ban clients that open many connections.
TIMEOUT_VARIABLE = "UNWIND_AUDIT_JOB_TIMEOUT"
_TICK = 0.5
_MESSAGE_SECONDS = 60

# glibc's malloc would give large blocks back to the kernel, and fault them in again for the next file.
_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}

# With -P, since the current directory may be the audited tree, and must not supply modules.
_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from unwind_audit.auditor.engine.worker import serve; serve(int(sys.argv[1]))"
)


class _Worker:
    def __init__(self, directory: str | None) -> None:
        self.tasks: deque[QueuedJob] = deque()  # The first is running.
        self.elapsed = 0.0  # On that one, since the worker said that it had the batch.
        try:
            self.channel, theirs = socket.socketpair()
            with theirs:
                self.process = subprocess.Popen(
                    [
                        sys.executable,
                        "-P",
                        "-c",
                        _BOOTSTRAP,
                        str(theirs.fileno()),
                        *map(os.path.abspath, sys.path),
                    ],
                    cwd=directory,
                    env=_MALLOC | os.environ,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # Ctrl-C is for the parent alone.
                )
        except OSError as error:
            raise Error(f"cannot start a worker: {error.strerror}", "use fewer workers (-j)") from error
        self.channel.settimeout(_MESSAGE_SECONDS)

    def give(self, batch: list[QueuedJob]) -> None:
        self.tasks.extend(batch)
        self.elapsed = -_MESSAGE_SECONDS
        with suppress(OSError):  # Its death shows when we read.
            send(self.channel, [task.job for task in batch])

    def stop(self) -> int:
        """Returns its exit status."""
        self.process.kill()
        self.channel.close()
        self.process.communicate()
        return self.process.returncode


class Pool:
    """Starts up to `size` workers as they are needed, and replaces those that die or hang."""

    def __init__(self, size: int, directory: str | None = None) -> None:
        self._size = size
        self.directory = directory  # Where relative paths start, if not here.
        self._period = seconds(TIMEOUT_VARIABLE, MAX_JOB_SECONDS)
        self._workers: list[_Worker] = []
        self._selector = selectors.PollSelector()
        self._waiting: deque[list[QueuedJob]] = deque()

    def run(self, tasks: Sequence[QueuedJob]) -> Iterator[tuple[QueuedJob, Outcome]]:
        """Yields the outcomes in the order in which the jobs end."""
        for worker in list(self._workers):
            if worker.tasks or worker.process.poll() is not None:
                self._stop_worker(worker)
        self._waiting = deque(batches(tasks, self._size))
        self._assign()
        while any(worker.tasks for worker in self._workers):
            ended = list(self._wait())
            self._assign()
            yield from ended

    def close(self) -> None:
        for worker in list(self._workers):
            self._stop_worker(worker)

    def _assign(self) -> None:
        while self._waiting and (worker := self._free_for(self._waiting[0])):
            worker.give(self._waiting.popleft())

    def _free_for(self, batch: list[QueuedJob]) -> _Worker | None:
        busy = [worker for worker in self._workers if worker.tasks]
        if len(busy) == self._size:
            return None
        most = MAX_DOWNLOADS_FROM_MIRRORS if batch[0].job.refs[0].mirrors else MAX_DOWNLOADS
        if batch[0].remote and sum(worker.tasks[0].remote for worker in busy) >= most:
            return None
        return next((worker for worker in self._workers if not worker.tasks), None) or self._start_worker()

    def _start_worker(self) -> _Worker:
        worker = _Worker(self.directory)
        self._workers.append(worker)
        self._selector.register(worker.channel, selectors.EVENT_READ, worker)
        return worker

    def _stop_worker(self, worker: _Worker) -> int:
        self._workers.remove(worker)
        self._selector.unregister(worker.channel)
        return worker.stop()

    def _wait(self) -> Iterator[tuple[QueuedJob, Outcome]]:
        started = time.monotonic()
        ready = [key.data for key, _ in self._selector.select(_TICK)]
        waited = min(time.monotonic() - started, _TICK)  # Time spent suspended is not held against a job.
        for worker in list(self._workers):
            worker.elapsed += waited
            if worker in ready:
                yield from self._answer(worker)
            elif worker.tasks and worker.elapsed > (limit := self._limit(worker.tasks[0])):
                self._stop_worker(worker)
                hint = f"set {TIMEOUT_VARIABLE} to allow more; if that does not help, {REPORT_IT}"
                yield self._lose(
                    worker, f"its worker was stopped after {limit:.0f} s without an answer", hint
                )

    def _limit(self, task: QueuedJob) -> float:
        return self._period * (1 + task.size / JOB_BYTES_PER_PERIOD)

    def _answer(self, worker: _Worker) -> Iterator[tuple[QueuedJob, Outcome]]:
        try:
            outcome = receive(worker.channel)
        except OSError:
            with suppress(subprocess.TimeoutExpired):
                worker.process.wait(_TICK)
            status = self._stop_worker(worker)
            if worker.tasks:
                yield self._lose(worker, *_cause_of_death(status))
        else:
            worker.elapsed = 0
            if outcome is not None:
                yield worker.tasks.popleft(), outcome

    def _lose(self, worker: _Worker, message: str, hint: str) -> tuple[QueuedJob, Outcome]:
        """Fails the job that a lost worker was running, and gives the rest of its batch to another."""
        task = worker.tasks.popleft()
        if worker.tasks:
            self._waiting.appendleft(list(worker.tasks))
        return task, problem(task.job, message, hint)


def _cause_of_death(status: int) -> tuple[str, str]:
    if status >= 0:
        return f"its worker died with exit status {status}", REPORT_IT
    hint = "memory may have run out; use fewer workers (-j)" if -status == signal.SIGKILL else REPORT_IT
    return f"its worker died of signal {-status} ({signal.strsignal(-status)})", hint
