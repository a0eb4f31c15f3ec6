"""Runs jobs on a dask.distributed cluster."""

import os
import pickle
import re
import threading
import time
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from unwind_audit.auditor.engine.job import Outcome, QueuedJob, batches, problem
from unwind_audit.auditor.engine.pool import Pool
from unwind_audit.auditor.inputs.refs import shown
from unwind_audit.auditor.store.version import scanner_version
from unwind_audit.auditor.system.process import seconds
from unwind_audit.errors import Error, UsageError

MAX_WAIT_SECONDS = 60  # For a first worker, or for another after the last has gone.
WAIT_VARIABLE = "UNWIND_AUDIT_CLUSTER_TIMEOUT"
_CONNECT_SECONDS = 10
_TICK = 0.5
_ADDRESS = re.compile(r"((tcp|tls)://)?([\w.-]+|\[[0-9a-fA-F:]+\]):[0-9]{1,5}")
_BATCHES_PER_THREAD = 3  # In flight. More would only lose more when the run is interrupted.
_SAME_INSTALL = "every Dask worker needs the same unwind-audit as this machine"

_of_thread = threading.local()


def run_batch(packed: bytes, scanner: str, directory: str) -> list[Outcome]:
    """Runs a batch on a Dask worker, in a process of its own, which is all that a job can kill or hang."""
    batch: list[QueuedJob] = pickle.loads(packed)
    if scanner_version() != scanner:
        return [
            problem(task.job, "its Dask worker has another scanner version", _SAME_INSTALL) for task in batch
        ]
    pool = _pool_in(directory if os.path.isdir(directory) else "/")
    outcomes = {task.number: outcome for task, outcome in pool.run(batch)}
    return [outcomes[task.number] for task in batch]


def _pool_in(directory: str) -> Pool:
    pool: Pool | None = getattr(_of_thread, "pool", None)
    if pool is None or pool.directory != directory:
        if pool:
            pool.close()
        pool = _of_thread.pool = Pool(1, directory)
    return pool


class Cluster:
    def __init__(self, scheduler: str) -> None:
        if not _ADDRESS.fullmatch(scheduler):
            raise UsageError(f"--scheduler {shown(scheduler)}: not an address", "write tcp://HOST:PORT")
        try:
            import distributed
        except ImportError as error:
            raise UsageError("--scheduler needs Dask", "pip install distributed") from error
        self._patience = seconds(WAIT_VARIABLE, MAX_WAIT_SECONDS)
        connect: Any = distributed.Client
        try:
            self._client = connect(
                scheduler, timeout=min(_CONNECT_SECONDS, self._patience), set_as_default=False
            )
        except (OSError, RuntimeError, ValueError, TypeError) as error:
            message = f"cannot reach the Dask scheduler at {shown(scheduler)}"
            raise Error(message, "start it with `dask scheduler`") from error

    def close(self) -> None:
        with suppress(OSError):
            self._client.close(timeout=_CONNECT_SECONDS)

    def run(self, tasks: Sequence[QueuedJob]) -> Iterator[tuple[QueuedJob, Outcome]]:
        """Yields the outcomes as the jobs end. Dask gives the batch of a lost worker to another."""
        threads = self._threads()
        waiting = deque(batches(tasks, threads or 1))
        running: dict[Any, list[QueuedJob]] = {}
        ended: SimpleQueue[Any] = SimpleQueue()
        counted = staffed = time.monotonic()
        while (waiting or running) and counted - staffed <= self._patience:
            while waiting and len(running) < threads * _BATCHES_PER_THREAD:
                if future := self._submit(waiting[0]):
                    running[future] = waiting.popleft()
                    future.add_done_callback(ended.put)
                else:
                    threads = 0
            with suppress(Empty):
                future = ended.get(timeout=_TICK)
                yield from self._results(future, running.pop(future))
            if time.monotonic() - counted >= _TICK:
                threads, counted = self._threads(), time.monotonic()
                staffed = counted if threads else staffed
        for batch in (*running.values(), *waiting):
            yield from _lost(batch, f"no worker of the cluster could be reached for {self._patience:g} s")

    def _threads(self) -> int:
        try:
            return sum(self._client.nthreads().values())
        except Exception:  # Dask has no common base for the loss of its scheduler.
            return 0

    def _submit(self, batch: list[QueuedJob]) -> Any:
        key = f"unwind-audit-{uuid.uuid4().hex}"
        packed = pickle.dumps(batch)  # Or Dask would search the jobs for tasks of its own, and rebuild them.
        try:
            return self._client.submit(
                run_batch, packed, scanner_version(), os.getcwd(), key=key, priority=batch[0].size
            )
        except Exception:
            return None

    def _results(self, future: Any, batch: list[QueuedJob]) -> Iterator[tuple[QueuedJob, Outcome]]:
        try:
            outcomes = future.result(timeout=self._patience)
        except Exception as error:
            return _lost(batch, f"the cluster could not run it: {type(error).__name__}: {error}")
        return zip(batch, outcomes, strict=True)


def _lost(batch: list[QueuedJob], message: str) -> Iterator[tuple[QueuedJob, Outcome]]:
    hint = f"run again to resume; {_SAME_INSTALL}"
    return ((task, problem(task.job, message, hint)) for task in batch)
