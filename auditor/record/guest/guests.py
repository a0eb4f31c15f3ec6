"""Records workloads in guests that are made of the same inputs, one boot for each."""

import os
import posixpath
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from unwind_audit.auditor.inputs.refs import Kind, Listing, Ref
from unwind_audit.auditor.record.guest.boot import Boot, Recorded, Sampling, own_files
from unwind_audit.auditor.record.guest.cache import Cache
from unwind_audit.auditor.record.guest.catalogue import Catalogue
from unwind_audit.auditor.record.guest.contents import image_for
from unwind_audit.auditor.record.guest.kernels import given_kernel, kernel_among
from unwind_audit.auditor.record.guest.machines import machine_for
from unwind_audit.auditor.record.guest.unpacker import Unpacker
from unwind_audit.auditor.record.guest.workload import Workload
from unwind_audit.auditor.replay.opening import open_recording
from unwind_audit.auditor.system.threads import in_threads
from unwind_audit.errors import OutputError, UnreadableInput

Outcome = Recorded | UnreadableInput


@dataclass(frozen=True, slots=True, kw_only=True)
class GuestOptions:
    kernel: str | None = None
    sampling: Sampling = field(default_factory=Sampling)
    use_cache: bool = True
    jobs: int | None = None
    announce: Callable[[str], None] | None = None


@contextmanager
def guests_of(inputs: Sequence[tuple[str, Listing]], arch: str, options: GuestOptions) -> Iterator["Guests"]:
    """Earlier inputs win. What the guests record is good until the block ends."""
    try:
        with TemporaryDirectory(prefix="unwind-audit-") as scratch, TemporaryFile() as spool:
            cache = Cache(Path(scratch), options.use_cache)
            yield Guests(inputs, arch, options, cache, Unpacker(spool, cache))
    except (OSError, OutputError) as error:
        hint = "a guest needs room for its packages in $TMPDIR and in the cache"
        raise UnreadableInput(f"cannot make the guest: {error}", hint) from error


class Guests:
    def __init__(
        self,
        inputs: Sequence[tuple[str, Listing]],
        arch: str,
        options: GuestOptions,
        cache: Cache,
        unpacker: Unpacker,
    ) -> None:
        self.layers, self._arch, self._options = inputs, arch, options
        self._cache, self._unpacker = cache, unpacker
        self._machine = machine_for(arch)
        self._catalogue = Catalogue(inputs, arch, cache)
        self.problems = self._catalogue.problems

    def record(self, workloads: Sequence[Workload]) -> dict[Workload, Outcome]:
        """Raises for what no workload can do without, such as a kernel."""
        self._announce("", "choosing and unpacking its packages")
        options, catalogue = self._options, self._catalogue
        if options.kernel:
            kernel = given_kernel(options.kernel, self._arch, self._cache)
        else:
            kernel = kernel_among(catalogue, self._cache)
        image_for(Workload(name="", command=""), catalogue, self._unpacker, [])
        outcomes: dict[Workload, Outcome] = {}
        boots = []
        for workload in workloads:
            own = own_files(workload, options.sampling, catalogue.is_mixed)
            try:
                boots.append(
                    Boot(workload, self._machine, kernel, image_for(workload, catalogue, self._unpacker, own))
                )
            except UnreadableInput as error:
                outcomes[workload] = error
        stop = threading.Event()
        try:
            count = options.jobs or len(os.sched_getaffinity(0))
            for boot, outcome in in_threads(lambda boot: self._boot(boot, stop), boots, count):
                outcomes[boot.workload] = outcome
        finally:
            stop.set()
        return {workload: outcomes[workload] for workload in workloads}

    def lenders(self, recorded: Recorded) -> dict[str, Ref]:
        """The packages and files that the workload had mapped, on this host, by the names of their inputs."""
        with open_recording(recorded.perf_data) as recording:
            spaces = {id(sample.space): sample.space for sample in recording.samples()}
        paths = {mapping.path for space in spaces.values() for mapping in space.mappings}
        refs: list[Ref] = []
        for node in filter(None, map(recorded.image.file, sorted(paths))):
            if node.offer and os.path.isdir(node.offer.ref.location):
                name, listing = f"/{posixpath.basename(node.path)}", self.layers[node.offer.rank][1]
                refs += [ref for ref in listing.refs if ref.kind is Kind.ELF and ref.location.endswith(name)]
            elif node.offer:
                refs.append(node.offer.ref)
        return {ref.shown: self._cache.local(ref) for ref in refs}

    def _boot(self, boot: Boot, stop: threading.Event) -> Outcome:
        try:
            return boot.record(self._cache, lambda step: self._announce(boot.workload.name, step), stop)
        except UnreadableInput as error:
            return error

    def _announce(self, workload: str, step: str) -> None:
        if self._options.announce:
            self._options.announce(": ".join(filter(None, (f"{self._arch} guest", workload[:40], step))))
