"""Runs `perf record`, with the options that give the most to unwind."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from unwind_audit.auditor.record.readiness import is_privileged, perf_check, permission_check
from unwind_audit.errors import OutputError, UnreadableInput, UsageError
from unwind_audit.reports.model.doctor import Health
from unwind_audit.unwind.architecture import named

_DUMP_SIZE = 16384
_STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True, slots=True)
class Plan:
    command: Sequence[str]
    frequency: int
    dump_size: int | None = None
    all_cpus: bool = False


def check_ready(plan: Plan) -> None:
    if not shutil.which(plan.command[0]):
        raise UsageError(f"{plan.command[0]}: no such command, or it is not executable")
    for check in (perf_check(), permission_check(plan.all_cpus)):
        if check.status is Health.FAIL:
            raise UnreadableInput(check.message, check.fix)


def perf_arguments(plan: Plan, machine: str, data: Path) -> list[str]:
    arch = named(machine)
    dump_size = plan.dump_size or _DUMP_SIZE * (2 if arch and arch.large_frames else 1)
    return [
        "perf",
        "record",
        # The hardware counters of s390x give no call graphs, virtual machines often have none, and where
        # they skid, the registers belong to another instruction than the sample.
        "--event=cpu-clock",
        f"--freq={plan.frequency}",
        f"--call-graph=dwarf,{dump_size}",  # Plain -g means frame pointers, except in new perf on s390x.
        "--buildid-all",  # Else only the files in which a sample's pc lay get an id, and not their callers.
        "--no-buildid-cache",
        *(["--mmap-pages=4M"] if is_privileged() else []),  # Others may not lock more than the default.
        *(["--all-cpus"] if plan.all_cpus else []),
        f"--output={data}",
        "--",
        *plan.command,
    ]


def private_file_beside(corpus: Path) -> Path:
    """A new, empty file for perf's data, which only its owner can read."""
    try:
        corpus.parent.mkdir(parents=True, exist_ok=True)
        descriptor, name = tempfile.mkstemp(".perf.data", f"{corpus.stem}-", corpus.parent)
    except OSError as error:
        raise OutputError(f"cannot write in {corpus.parent}: {error.strerror}") from error
    os.close(descriptor)
    return corpus.parent / os.path.basename(name)


def run_perf(plan: Plan, data: Path) -> tuple[int, bool]:
    """perf's exit status, which is the command's if it ran, and whether a signal ended the recording."""
    started: list[subprocess.Popen[bytes]] = []
    with _passing_signals_to(started) as received:
        try:
            started.append(subprocess.Popen(perf_arguments(plan, os.uname().machine, data)))
        except OSError as error:
            raise UnreadableInput(f"cannot run perf: {error.strerror}") from error
        if received:
            started[0].send_signal(signal.SIGINT)
        return started[0].wait(), bool(received)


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
