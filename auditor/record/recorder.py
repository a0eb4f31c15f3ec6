"""Runs `perf record` on this host, with the options that give the most to unwind."""

import os
import re
import resource
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from unwind_audit.auditor.record.readiness import (
    CAP_IPC_LOCK,
    has_capability,
    may_sample_kernel,
    perf_check,
    permission_check,
    process_check,
)
from unwind_audit.auditor.system.process import signal_when_closed
from unwind_audit.errors import OutputError, UnreadableInput, UsageError
from unwind_audit.frozen import frozen
from unwind_audit.reports.model.doctor import Health
from unwind_audit.unwind.architecture import named
from unwind_audit.unwind.perf.sample import LARGEST_DUMP

_SYSTEM_WIDE_DUMP = 16384  # The largest would make 32 MB a second on each CPU.
_BUFFER_SIZES_KB = (8192, 4096, 2048, 1024)  # For each CPU. perf's own 512 hold only eight large dumps.
_BUILD_ID_MMAP_SINCE = (5, 12)
_USER_CALLCHAINS_SINCE = (5, 3)


@frozen
class PerfRequest:
    command: Sequence[str]
    frequency: int
    dump_size: int | None = None
    all_cpus: bool = False
    pids: Sequence[int] = ()
    duration: float | None = None


@frozen
class PerfFeatures:
    machine: str
    compresses: bool = False
    maps_build_ids: bool = False
    buffer_kb: int | None = None
    user_chains_only: bool = False


def host_abilities() -> PerfFeatures:
    said = subprocess.run(["perf", "version", "--build-options"], capture_output=True, text=True).stdout
    return PerfFeatures(
        os.uname().machine,
        compresses=re.search(r"zstd: \[ on", said) is not None,
        maps_build_ids=min(_version(said), _version(os.uname().release)) >= _BUILD_ID_MMAP_SINCE,
        buffer_kb=next(filter(_may_lock, _BUFFER_SIZES_KB), None),
        user_chains_only=not may_sample_kernel() and _version(said) >= _USER_CALLCHAINS_SINCE,
    )


def perf_arguments(plan: PerfRequest, abilities: PerfFeatures, data: Path) -> list[str]:
    # perf starts `sleep` once it is sampling, which on a large host can take seconds.
    command = plan.command or (["sleep", f"{plan.duration:f}"] if plan.duration else [])
    # Without either, only the files in which a sample's pc lay get an id, and not their callers.
    build_ids = "--buildid-mmap" if abilities.maps_build_ids else "--buildid-all"
    return [
        "perf",
        "record",
        # The hardware counters of s390x give no call graphs, virtual machines often have none, and where
        # they skid, the registers belong to another instruction than the sample.
        "--event=cpu-clock",
        f"--freq={plan.frequency}",
        # Plain -g means frame pointers, except in new perf on s390x.
        f"--call-graph=dwarf,{plan.dump_size or _dump_size(plan, abilities.machine)}",
        # New kernels refuse the event where an old perf asks for kernel frames that this user may not see.
        *(["--user-callchains"] if abilities.user_chains_only else []),
        build_ids,
        "--no-buildid-cache",
        # perf lists no build-ids at the end of a compressed recording.
        *(["--compression-level=1"] if abilities.compresses and abilities.maps_build_ids else []),
        *([f"--mmap-pages={abilities.buffer_kb}K"] if abilities.buffer_kb else []),
        *(["--all-cpus"] if plan.all_cpus else []),
        *([f"--pid={','.join(map(str, plan.pids))}"] if plan.pids else []),
        f"--output={data}",
        *(["--", *command] if command else []),
    ]


def _dump_size(plan: PerfRequest, machine: str) -> int:
    """Returns how much of the stack to dump. A stack can be judged only as deep as its dump goes."""
    if not plan.all_cpus:
        return LARGEST_DUMP
    arch = named(machine)
    return _SYSTEM_WIDE_DUMP * (2 if arch and arch.large_frames else 1)


def _may_lock(buffer_kb: int) -> bool:
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    unlimited = limit == resource.RLIM_INFINITY or has_capability(CAP_IPC_LOCK)
    return unlimited or (os.cpu_count() or 1) * buffer_kb * 1024 <= limit


def _version(text: str) -> tuple[int, int]:
    match = re.search(r"(\d+)\.(\d+)", text)
    return (int(match[1]), int(match[2])) if match else (0, 0)


_STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def check_ready(plan: PerfRequest) -> None:
    if plan.command and not shutil.which(plan.command[0]):
        raise UsageError(f"{plan.command[0]}: no such command, or it is not executable")
    for check in (perf_check(), permission_check(plan.all_cpus), *map(process_check, plan.pids)):
        if check.status is Health.FAIL:
            raise UnreadableInput(check.message, check.fix)


def private_file_beside(corpus: Path) -> Path:
    """Makes a new, empty file for perf's data, which only its owner can read."""
    try:
        corpus.parent.mkdir(parents=True, exist_ok=True)
        descriptor, name = tempfile.mkstemp(".perf.data", f"{corpus.stem}-", corpus.parent)
    except OSError as error:
        raise OutputError(f"cannot write in {corpus.parent}: {error.strerror}") from error
    os.close(descriptor)
    return corpus.parent / os.path.basename(name)


def run_perf(plan: PerfRequest, data: Path) -> tuple[int, bool]:
    """Returns perf's exit status, which is the command's if it ran, and whether we ended the recording.

    If we are killed, perf ends too. It would otherwise go on dumping a service's stacks to disk.
    """
    started: list[subprocess.Popen[bytes]] = []
    reader, writer = os.pipe()
    # PR_SET_PDEATHSIG would not do: the kernel clears it for a perf that has file capabilities.
    end_with_us = partial(signal_when_closed, reader, signal.SIGTERM)
    with open(reader), open(writer, "w"), _passing_signals_to(started) as received:
        try:
            arguments = perf_arguments(plan, host_abilities(), data)
            started.append(subprocess.Popen(arguments, pass_fds=[reader], preexec_fn=end_with_us))
        except OSError as error:
            raise UnreadableInput(f"cannot run perf: {error.strerror}") from error
        perf = started[0]
        if not received:
            with suppress(subprocess.TimeoutExpired):
                return perf.wait(plan.duration if plan.command else None), bool(received)
        perf.send_signal(signal.SIGINT)
        return perf.wait(), True


@contextmanager
def _passing_signals_to(processes: "list[subprocess.Popen[bytes]]") -> Iterator[list[int]]:
    """Lets perf finish its file, where the signal would have ended us first."""
    received: list[int] = []

    def pass_on(number: int, frame: object) -> None:
        received.append(number)
        for process in processes:
            process.send_signal(signal.SIGINT)

    wanted = [number for number in _STOPPING_SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]
    before = {number: signal.signal(number, pass_on) for number in wanted}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
