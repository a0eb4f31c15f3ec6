"""One boot: a workload's image goes in, and its count and samples come out."""

import hashlib
import stat
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile

from unwind_audit.auditor.record.guest import qemu
from unwind_audit.auditor.record.guest.cache import GuestCache
from unwind_audit.auditor.record.guest.console import Console
from unwind_audit.auditor.record.guest.initramfs import Initramfs, Node, small_node
from unwind_audit.auditor.record.guest.workload import Workload
from unwind_audit.auditor.system.files import replacing, write_whole
from unwind_audit.unwind.arch.guest_machine import GuestMachine
from unwind_audit.unwind.perf.sample import LARGEST_DUMP

SAMPLES = 2000  # About so many, which puts a share within 2.2 points 19 times out of 20.
_PERF_DATA, _VDSO, _COUNT = "perf.data", "vdso.so", "instructions"
_FOLDERS = ("/dev", "/guest/work", "/proc", "/root", "/run", "/sys", "/tmp", "/var/tmp")
_ACCOUNTS = {
    "/etc/passwd": "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n",
    "/etc/group": "root:x:0:\nnobody:x:65534:\n",
}


@dataclass(frozen=True, slots=True)
class Sampling:
    period: int | None = None  # Instructions. By default, what gives `SAMPLES` samples.
    dump_size: int | None = None


@dataclass(frozen=True, slots=True)
class Recorded:
    workload: Workload
    image: Initramfs
    folder: Path  # A sysroot that has the guest's vDSO.
    instructions: int

    @property
    def perf_data(self) -> Path:
        return self.folder / _PERF_DATA


def own_files(workload: Workload, sampling: Sampling, is_mixed: bool) -> list[Node]:
    """What we add to the packages. Nothing in it tells the workload's name, so equal jobs share a boot."""
    settings = (
        f"period={sampling.period or ''} samples={SAMPLES} dump_size={sampling.dump_size or LARGEST_DUMP}\n"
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
        """From the cache, if the same bytes were booted before."""
        command = [self.machine.emulator, *qemu.arguments(self.machine)]
        digest = hashlib.sha256(ascii(command).encode() + self.image.digest())
        digest.update(self.kernel)
        folder = cache.boot_folder(digest.hexdigest())
        with suppress(OSError, ValueError):
            if (folder / _PERF_DATA).is_file():
                return Recorded(self.workload, self.image, folder, int((folder / _COUNT).read_bytes()))
        with ExitStack() as stack:
            kernel, initramfs = stack.enter_context(TemporaryFile()), stack.enter_context(TemporaryFile())
            kernel.write(self.kernel)
            self.image.write(initramfs)
            files = {name: stack.enter_context(replacing(folder / name)) for name in (_PERF_DATA, _VDSO)}
            console = Console(files, on_step)
            qemu.run(self.machine, kernel, initramfs, console, stop)
        write_whole(folder / _COUNT, b"%d\n" % console.instructions)
        return Recorded(self.workload, self.image, folder, console.instructions)
