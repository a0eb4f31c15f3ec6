"""Runs `perf record` on this host."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from unwind_audit.auditor.record.perf_options import Plan, host_abilities, perf_arguments
from unwind_audit.auditor.record.readiness import perf_check, permission_check, process_check
from unwind_audit.errors import OutputError, UnreadableInput, UsageError
from unwind_audit.reports.model.doctor import Health

_STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def check_ready(plan: Plan) -> None:
    if plan.command and not shutil.which(plan.command[0]):
        raise UsageError(f"{plan.command[0]}: no such command, or it is not executable")
    for check in (perf_check(), permission_check(plan.all_cpus), *map(process_check, plan.pids)):
        if check.status is Health.FAIL:
            raise UnreadableInput(check.message, check.fix)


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
    """perf's exit status, which is the command's if it ran, and whether we ended the recording."""
    started: list[subprocess.Popen[bytes]] = []
    with _passing_signals_to(started) as received:
        try:
            started.append(subprocess.Popen(perf_arguments(plan, host_abilities(), data)))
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
