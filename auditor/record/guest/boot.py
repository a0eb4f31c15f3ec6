"""Boots one guest for one workload, and returns its counts of instructions and its samples."""

import hashlib
import json
import stat
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from math import ceil, hypot
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryFile

from unwind_audit.auditor.record.guest import qemu
from unwind_audit.auditor.record.guest.cache import GuestCache
from unwind_audit.auditor.record.guest.console import Console
from unwind_audit.auditor.record.guest.initramfs import Initramfs, Node, small_node
from unwind_audit.auditor.record.guest.workload import Workload
from unwind_audit.auditor.system.files import replacing, write_whole
from unwind_audit.frozen import frozen
from unwind_audit.intervals import error_of_mean
from unwind_audit.unwind.arch.guest_machine import GuestMachine
from unwind_audit.unwind.perf.sample import LARGEST_DUMP

SAMPLES = 2000  # About so many, which puts a share within 2.2 points 19 times out of 20.
COST_SAMPLES = 50_000  # So many put a cost of 1% within 12% of itself.
_MAX_COST_RUNS = 8
# What moves a count from boot to boot, and so does not show between the runs of one boot: the kernel's tables
# differ with the guest's files. It is a share of the count, and a number of instructions.
_BOOT_NOISE = 0.0004, 20_000
_PERF_DATA, _VDSO, _COUNTS = "perf.data", "vdso.so", "counts.json"
_COST_DATA = [f"cost-{run}.data" for run in range(1, _MAX_COST_RUNS + 1)]
_FOLDERS = ("/dev", "/guest/work", "/proc", "/root", "/run", "/sys", "/tmp", "/var/tmp")
_ACCOUNTS = {
    "/etc/passwd": "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n",
    "/etc/group": "root:x:0:\nnobody:x:65534:\n",
}


@frozen
class Sampling:
    period: int | None = None  # Instructions. By default, what gives `SAMPLES` samples.
    dump_size: int | None = None


@frozen
class Recorded:
    """Holds what one boot measured."""

    workload: Workload
    image: Initramfs
    folder: Path  # A sysroot that has the guest's vDSO.
    counts: list[int]  # The instructions of each counted run, less `overhead`.
    overhead: int  # The instructions of a command that does nothing.

    @property
    def perf_data(self) -> Path:
        return self.folder / _PERF_DATA

    @property
    def cost_data(self) -> list[Path]:
        """Returns the recordings without stacks, from which the flag's cost is forecast."""
        return [path for name in _COST_DATA if (path := self.folder / name).stat().st_size]

    @property
    def instructions(self) -> int:
        return round(fmean(self.counts or [0]))

    @property
    def instructions_error(self) -> int | None:
        """Returns half the width of the 95% interval of `instructions`. Hash seeds make most of it."""
        if len(self.counts) < 2:
            return None
        share, least = _BOOT_NOISE
        return ceil(hypot(error_of_mean(self.counts), share * self.instructions + least))


def own_files(workload: Workload, sampling: Sampling, machine: GuestMachine, is_mixed: bool) -> list[Node]:
    """Returns what we add to the packages. It omits the workload's name, so that equal jobs share a boot."""
    settings = (
        f"period={sampling.period or ''} samples={SAMPLES} dump_size={sampling.dump_size or LARGEST_DUMP}\n"
        f"cost_samples={COST_SAMPLES} cost_runs={_MAX_COST_RUNS if machine.flag_instructions else 0}\n"
    )
    if is_mixed:  # One distribution's loader does not look where another keeps its libraries.
        settings += "export LD_LIBRARY_PATH=/usr/local/lib:/usr/lib64\n"
    files = _ACCOUNTS | {
        "/etc/machine-id": "0123456789abcdef0123456789abcdef\n",
        "/init": Path(__file__).with_name("init.sh").read_text(),
        "/guest/settings": settings,
        "/guest/empty": "",
        "/guest/setup": f"{workload.setup}\n",
        "/guest/command": f"{workload.command}\n",
    }
    return [
        *(small_node(path, stat.S_IFDIR | 0o777) for path in _FOLDERS),
        *(
            replace(small_node(path, stat.S_IFREG | 0o755, text), is_default=path in _ACCOUNTS)
            for path, text in files.items()
        ),
    ]


@dataclass(frozen=True, slots=True, eq=False)
class Boot:
    workload: Workload
    machine: GuestMachine
    kernel: bytes
    image: Initramfs

    def record(self, cache: GuestCache, on_step: Callable[[str], None], stop: threading.Event) -> Recorded:
        """Boots the guest, unless the cache has a boot of the same bytes by the same QEMU."""
        command = [self.machine.emulator, qemu.version(self.machine), *qemu.arguments(self.machine)]
        digest = hashlib.sha256(ascii(command).encode() + self.image.digest())
        digest.update(self.kernel)
        key = f"boot-{digest.hexdigest()}"
        folder = cache.folder(key)
        with cache.lock(key):
            if not (folder / _COUNTS).exists() and not cache.restore(key):
                self._boot(folder, on_step, stop)
                cache.store(key)
        return Recorded(self.workload, self.image, folder, *json.loads((folder / _COUNTS).read_bytes()))

    def _boot(self, folder: Path, on_step: Callable[[str], None], stop: threading.Event) -> None:
        with ExitStack() as stack:
            kernel, initramfs = stack.enter_context(TemporaryFile()), stack.enter_context(TemporaryFile())
            kernel.write(self.kernel)
            self.image.write(initramfs)
            names = (_PERF_DATA, _VDSO, *_COST_DATA)
            console = Console(
                {name: stack.enter_context(replacing(folder / name)) for name in names}, on_step
            )
            qemu.run(self.machine, kernel, initramfs, console, stop)
        write_whole(folder / _COUNTS, json.dumps([console.counts, console.overhead]).encode())
