"""The unit of work that an engine runs and caches."""

from typing import NamedTuple, Protocol, TypeVar

from unwind_audit.auditor.inputs.refs import Ref


class Facts(Protocol):
    """What a job finds out: a dataclass that can be pickled and stored as JSON."""

    @property
    def problems(self) -> tuple[object, ...]:
        """With any, the facts are used but not cached."""


F = TypeVar("F", bound=Facts)
F_co = TypeVar("F_co", bound=Facts, covariant=True)


class Job(Protocol[F_co]):
    """Picklable. Its facts depend on nothing but `purpose` and the contents of `refs`."""

    @property
    def refs(self) -> tuple[Ref, ...]:
        """The files that it reads. A failure is a problem of the first."""

    @property
    def purpose(self) -> str:
        """Tells apart jobs that read the same files."""

    @property
    def gives(self) -> type[F_co]:
        """What the cache makes of its entry."""

    def run(self) -> F_co:
        """Raises `Error` for bad input."""


class Task(NamedTuple):
    number: int  # The job's place in the caller's list.
    job: Job[Facts]
    size: int  # Of the files that it reads, as far as known.

    @property
    def remote(self) -> bool:
        return any(ref.remote for ref in self.job.refs)
