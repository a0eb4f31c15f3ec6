"""Decides where jobs run, and which need not run at all."""

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Protocol, Self, cast

from unwind_audit.auditor.engine.job import F, Job, Outcome, QueuedJob, attempt, task_of
from unwind_audit.reports.model.result import Problem

if TYPE_CHECKING:
    from unwind_audit.auditor.engine.fact_cache import FactCache

# Work this small is over before a worker could start.
INLINE_JOBS = 16
INLINE_BYTES = 2 << 20


class Progress(Protocol):
    def start(self, title: str, jobs: int, size: int) -> None:
        """Notes the start of `jobs` jobs that read `size` bytes."""

    def advance(self, size: int) -> None:
        """Notes that one job has ended."""

    def finish(self) -> None: ...

    def announce(self, text: str) -> None:
        """Notes that a step of some long work, such as a guest's, has begun. Any thread may call it."""


class _Runner(Protocol):
    def run(self, tasks: Sequence[QueuedJob]) -> Iterator[tuple[QueuedJob, Outcome]]: ...

    def close(self) -> None: ...


class Engine:
    """Runs jobs inside a `with` block, by default with one worker for each CPU that we may use."""

    def __init__(
        self,
        jobs: int | None = None,
        use_cache: bool = True,
        scheduler: str | None = None,
        progress: Progress | None = None,
    ) -> None:
        self._workers = jobs or len(os.sched_getaffinity(0))
        self._use_cache = use_cache
        self._scheduler = scheduler
        self._progress = progress
        self._runner: _Runner | None = None
        self._cache: FactCache | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._runner:
            self._runner.close()
        if self._cache:
            self._cache.close()
        self._runner = self._cache = None

    def run(self, jobs: Sequence[Job[F]], title: str) -> Iterator[tuple[int, F | Problem]]:
        """Yields the place of each job in `jobs` and its outcome, in the order in which they end."""
        tasks = [task_of(number, job) for number, job in enumerate(jobs)]
        progress = self._progress if tasks else None
        try:
            if progress:
                progress.start(title, len(tasks), sum(task.size for task in tasks))
            for task, outcome in self._recall_or_execute(tasks):
                yield task.number, cast("F | Problem", outcome)
                if progress:
                    progress.advance(task.size)
        finally:
            if progress:
                progress.finish()

    def _recall_or_execute(self, tasks: Sequence[QueuedJob]) -> Iterator[tuple[QueuedJob, Outcome]]:
        if not self._use_cache or not tasks:
            yield from self._execute(tasks)
            return
        from unwind_audit.auditor.engine.fact_cache import FactCache

        self._cache = cache = self._cache or FactCache(self._workers)
        unknown = []
        for task, facts in cache.recall(tasks):
            if facts is None:
                unknown.append(task)
            else:
                yield task, facts
        for task, outcome in self._execute(unknown):
            if not isinstance(outcome, Problem):
                cache.keep(task, outcome)
            yield task, outcome

    def _execute(self, tasks: Sequence[QueuedJob]) -> Iterator[tuple[QueuedJob, Outcome]]:
        if not tasks or (self._runner is None and not self._scheduler and _is_slight(tasks)):
            return ((task, attempt(task.job)) for task in tasks)
        self._runner = self._runner or self._start()
        return self._runner.run(tasks)

    def _start(self) -> _Runner:
        if self._scheduler:
            from unwind_audit.auditor.engine.cluster import Cluster

            return Cluster(self._scheduler)
        from unwind_audit.auditor.engine.pool import Pool

        return Pool(self._workers)


def _is_slight(tasks: Sequence[QueuedJob]) -> bool:
    return len(tasks) <= INLINE_JOBS and sum(task.size for task in tasks) <= INLINE_BYTES
