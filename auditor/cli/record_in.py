"""Runs `unwind-audit record --in INPUT`, which records in a guest."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import click
from click.core import ParameterSource

from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.cli import destinations
from unwind_audit.auditor.cli import options as shared
from unwind_audit.auditor.cli.entry import complain
from unwind_audit.auditor.cli.pack import report
from unwind_audit.auditor.cli.progress import terminal_progress
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.record.guest.workload import ALL, Workload, chosen
from unwind_audit.auditor.record.recorder import PerfRequest

_INSTRUCTIONS_A_SECOND = 10**9
OPTIONS = (
    click.option(
        "--in",
        "inputs",
        multiple=True,
        metavar="INPUT",
        help="Record in an emulated guest made of these packages. Earlier ones win. Repeatable.",
    ),
    click.option("--workload", metavar="NAME|FILE", help="With --in: record this in place of a command."),
    *shared.KERNEL,
)


def record_in_guest(
    inputs: Sequence[str],
    workload: str | None,
    plan: PerfRequest,
    output: Path,
    keep_perf_data: bool,
    options: Options,
) -> Status:
    from unwind_audit.auditor.audit.emulated import record_in
    from unwind_audit.auditor.record.guest.boot import Sampling

    if not inputs:
        raise click.UsageError("--workload and --kernel are for a guest: name its packages with --in")
    if plan.pids or plan.all_cpus or plan.duration:
        raise click.UsageError(
            "a guest records one command to its end, without --pid, --all-cpus or --duration"
        )
    job = _workload(plan.command, workload)
    is_default = click.get_current_context().get_parameter_source("frequency") is ParameterSource.DEFAULT
    period = None if is_default else max(1, _INSTRUCTIONS_A_SECOND // plan.frequency)
    perf_data = output.with_name(f"{output.stem}.perf.data") if keep_perf_data else None
    if perf_data:
        destinations.check_recording(perf_data)
    sampling = Sampling(period, plan.dump_size)
    packed, problems = record_in(inputs, job, sampling, output, perf_data, options, terminal_progress())
    if packed:
        return report(job.name, output, packed, problems)
    for problem in problems:
        complain(f"{problem.input}: {problem.message}", problem.hint)
    return Status.INCOMPLETE


def _workload(command: Sequence[str], name: str | None) -> Workload:
    if bool(command) == bool(name) or name == ALL:
        raise click.UsageError("with --in, give either a command after -- or one workload with --workload")
    return (chosen([], [name]) if name else chosen([shlex.join(command)], []))[0]
