"""Records workloads in guests that are made of the same inputs, one boot for each."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from tempfile import TemporaryFile

from unwind_audit.auditor.inputs.refs import Problems, Ref
from unwind_audit.auditor.record.guest import qemu
from unwind_audit.auditor.record.guest.boot import Boot, Recorded, Sampling, own_files
from unwind_audit.auditor.record.guest.cache import GuestCache
from unwind_audit.auditor.record.guest.catalogue import Catalogue, Layer
from unwind_audit.auditor.record.guest.contents import Absent, check_tools, image_for
from unwind_audit.auditor.record.guest.initramfs import Unpacker
from unwind_audit.auditor.record.guest.kernels import given_kernel, kernel_among
from unwind_audit.auditor.record.guest.qemu import machine_for
from unwind_audit.auditor.record.guest.workload import Workload
from unwind_audit.auditor.replay.opening import mapped_paths
from unwind_audit.auditor.system.process import in_threads
from unwind_audit.errors import OutputError, UnreadableInput
from unwind_audit.frozen import frozen
from unwind_audit.reports.model.result import Problem


@frozen(kw_only=True)
class GuestOptions:
    kernel: str | None = None
    sampling: Sampling = field(default_factory=Sampling)
    use_cache: bool = True
    jobs: int | None = None
    announce: Callable[[str], None] | None = None


@dataclass(slots=True)
class Session:
    """Holds what the guests of one architecture recorded. Its files may last no longer than it does."""

    cache: GuestCache
    recorded: list[Recorded] = field(default_factory=list)
    mapped: dict[str, Ref] = field(default_factory=dict)  # Local copies of what ran, by `Ref.shown`.
    left_out: dict[str, str] = field(default_factory=dict)  # Why, for each optional workload that cannot run.
    problems: list[Problem] = field(default_factory=list)


def record(
    workloads: Sequence[Workload], layers: Sequence[Layer], arch: str, options: GuestOptions
) -> Session:
    """Records each workload. Earlier layers win, and what stops a workload is among the problems."""
    with _needing_room(), TemporaryFile() as spool:
        cache = GuestCache(options.use_cache)
        return _Guests(layers, arch, options, cache, Unpacker(spool, cache)).record(workloads)


@contextmanager
def _needing_room() -> Iterator[None]:
    try:
        yield
    except (OSError, OutputError) as error:
        hint = "a guest needs room for its packages in $TMPDIR and in the cache"
        raise UnreadableInput(f"cannot make the guest: {error}", hint) from error


class _Guests:
    def __init__(
        self, layers: Sequence[Layer], arch: str, options: GuestOptions, cache: GuestCache, unpacker: Unpacker
    ) -> None:
        self._arch, self._options, self._cache, self._unpacker = arch, options, cache, unpacker
        self._machine = machine_for(arch)
        self._announce(None, "choosing and unpacking its packages")
        self._catalogue = Catalogue(layers, arch, cache)
        self._problems = Problems()

    def record(self, workloads: Sequence[Workload]) -> Session:
        session = Session(self._cache)
        if kernel := self._checked_kernel():
            session.recorded = self._run(self._boots(workloads, kernel, session.left_out))
        for recorded in session.recorded:
            with self._problems.noting(self._name(recorded.workload)):
                session.mapped |= self._mapped(recorded)
        session.problems = self._catalogue.problems + self._problems
        return session

    def _checked_kernel(self) -> bytes | None:
        """Returns the kernel, or None after noting a problem for each missing thing that all guests need."""
        name, given = self._name(None), self._options.kernel
        with self._problems.noting(name):
            qemu.program(self._machine)
        with self._problems.noting(name):
            kernel = (
                given_kernel(given, self._arch, self._cache)
                if given
                else kernel_among(self._catalogue, self._cache)
            )
        with self._problems.noting(name):
            check_tools(self._catalogue, self._unpacker)
        return None if self._problems else kernel

    def _boots(self, workloads: Sequence[Workload], kernel: bytes, left_out: dict[str, str]) -> list[Boot]:
        boots = []
        for workload in workloads:
            own = own_files(workload, self._options.sampling, self._machine, self._catalogue.is_mixed)
            try:
                image = image_for(workload, self._catalogue, self._unpacker, own)
                boots.append(Boot(workload, self._machine, kernel, image))
            except UnreadableInput as error:
                if workload.optional and isinstance(error, Absent):
                    left_out[workload.name] = error.message
                else:
                    self._problems.complain(self._name(workload), error.message, error.hint)
        if len(left_out) == len(workloads):
            causes = "; ".join(left_out.values())
            self._problems.complain(self._name(None), f"no shipped workload can run: {causes}", "add --base")
        return boots

    def _run(self, boots: Sequence[Boot]) -> list[Recorded]:
        stop = threading.Event()

        def run(boot: Boot) -> Recorded | None:
            with self._problems.noting(self._name(boot.workload)):
                return boot.record(self._cache, partial(self._announce, boot.workload), stop)
            return None

        try:
            ended = dict(in_threads(run, boots, self._options.jobs or len(os.sched_getaffinity(0))))
        finally:
            stop.set()
        return [recorded for boot in boots if (recorded := ended[boot])]

    def _mapped(self, recorded: Recorded) -> dict[str, Ref]:
        files = (recorded.perf_data, *recorded.cost_data)
        paths = {path for file in files for path in mapped_paths(str(file))[1]}
        nodes = filter(None, map(recorded.image.file, sorted(paths)))
        refs = (
            ref for node in nodes if node.package for ref in self._catalogue.files_of(node.package, node.path)
        )
        return {ref.shown: self._cache.local(ref) for ref in refs}

    def _name(self, workload: Workload | None) -> str:
        return f"{workload.name} ({self._arch} guest)" if workload else f"{self._arch} guest"

    def _announce(self, workload: Workload | None, step: str) -> None:
        if self._options.announce:
            self._options.announce(f"{self._name(workload)}: {step}")
