"""The unit of work that an engine runs and caches."""

from typing import NamedTuple, Protocol

from unwind_audit.auditor.inputs.refs import Ref
from unwind_audit.rules.facts.package import PackageFacts


class Job(Protocol):
    """Picklable. Its facts depend on nothing but `purpose` and the contents of `refs`."""

    @property
    def refs(self) -> tuple[Ref, ...]:
        """The files that it reads. The facts, and any failure, are of the first."""

    @property
    def purpose(self) -> str:
        """Tells apart jobs that read the same files."""

    def run(self) -> PackageFacts:
        """Raises `Error` for bad input."""


class Task(NamedTuple):
    number: int  # The job's place in the caller's list.
    job: Job
    size: int  # Of the files that it reads, as far as known.

    @property
    def remote(self) -> bool:
        return any(ref.remote for ref in self.job.refs)
