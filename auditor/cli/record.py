"""Defines `unwind-audit record [-- COMMAND...]`."""

import math
import shlex
from pathlib import Path

import click

from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.cli import destinations, record_in
from unwind_audit.auditor.cli import options as shared
from unwind_audit.auditor.cli.pack import CORPUS_FILE, report
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.cli.terminal import verbosity_options
from unwind_audit.auditor.record.packing import NothingToPack, pack
from unwind_audit.auditor.record.recorder import PerfRequest, check_ready, private_file_beside, run_perf
from unwind_audit.auditor.replay.modules import ModuleFinder
from unwind_audit.auditor.system.process import Terminated
from unwind_audit.errors import UnreadableInput
from unwind_audit.text import printable
from unwind_audit.unwind.corpus.format import SUFFIX
from unwind_audit.unwind.perf.sample import LARGEST_DUMP

_YEAR = 365 * 24 * 3600


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.argument("arguments", metavar="[-- COMMAND...]", nargs=-1)
@click.option(
    "-o",
    "--output",
    type=CORPUS_FILE,
    default=f"recording{SUFFIX}",
    show_default=True,
    metavar="FILE",
    help="The corpus.",
)
@click.option(
    "-F",
    "--frequency",
    type=click.IntRange(min=1),
    default=499,
    show_default=True,
    metavar="HZ",
    help="Samples for each second of CPU time.",
)
@click.option(
    "--dump-size",
    type=click.IntRange(8, LARGEST_DUMP),
    metavar="BYTES",
    help="How much of the stack each sample holds.  "
    "[default: 65528, the most; with -a 16384, or 32768 on s390x and ppc64]",
)
@click.option(
    "-p",
    "--pid",
    "pids",
    type=click.IntRange(min=1),
    multiple=True,
    metavar="PID",
    help="Sample this running process in place of the command. Repeatable.",
)
@click.option("-a", "--all-cpus", is_flag=True, help="Sample the whole system while the command runs.")
@click.option(
    "--duration",
    type=click.FloatRange(0, _YEAR, min_open=True),
    metavar="SECONDS",
    help="Stop after so long.",
)
@click.option(
    "--keep-perf-data",
    is_flag=True,
    help="Keep perf's own file, with its raw stack dumps, beside the corpus.",
)
@shared.with_options(record_in.OPTIONS)
@verbosity_options
def command(
    arguments: tuple[str, ...],
    output: Path,
    frequency: int,
    dump_size: int | None,
    pids: tuple[int, ...],
    all_cpus: bool,
    duration: float | None,
    keep_perf_data: bool,
    inputs: tuple[str, ...],
    workload: str | None,
    options: Options,
) -> Status:
    """Sample a command or a running process with perf, and pack the samples into a corpus for `replay`.

    Ctrl-C ends the recording, and what it has is packed. The exit status is not the command's.

    \b
      unwind-audit record -- ./server --bench
      unwind-audit record --pid 1234 --duration 30
      unwind-audit record --in repo/ --in base/ -o app.uac -- app --bench
    """
    plan = PerfRequest(arguments, frequency, dump_size, all_cpus, pids, duration)
    destinations.check_recording(output)
    if inputs or workload or options.kernel:
        return record_in.record_in_guest(inputs, workload, plan, output, keep_perf_data, options)
    if duration is not None and math.isnan(duration):
        raise click.BadParameter("it is not a number", param_hint="--duration")
    if pids and all_cpus:
        raise click.UsageError("give --pid or --all-cpus, not both")
    if not (arguments or pids or (all_cpus and duration)):
        raise click.UsageError("give a command after --, or a running process with --pid")
    check_ready(plan)
    data = private_file_beside(output)
    finder, needed = ModuleFinder([], {}), True
    try:
        _record(plan, data)
        packed = pack(str(data), output, finder)
        needed = bool(packed.info.defects or packed.missing)
    except Terminated:  # Nobody is there to hear of a file that is full of raw memory.
        needed = False
        raise
    except NothingToPack as error:
        needed = False
        if pids:
            hint = "record while it is busy, or for longer"
            raise NothingToPack("the process used too little CPU time for a sample", hint) from error
        raise NothingToPack("the command ended before any sample was taken", error.hint) from error
    finally:
        _put_away(data, keep=keep_perf_data or needed)
    return report(str(data), output, packed, finder.problems)


def _record(plan: PerfRequest, data: Path) -> None:
    status, interrupted = run_perf(plan, data)
    if not _size(data):
        raise UnreadableInput(
            f"perf recorded nothing, and ended with status {status}",
            "its own message is above; `unwind-audit doctor` checks this host. "
            "In a container, perf also needs CAP_PERFMON and a seccomp profile that allows perf_event_open",
        )
    if status and plan.command and not interrupted:
        ending = f"status {status}" if status > 0 else f"signal {-status}"
        click.echo(f"warning: the command or perf ended with {ending}", err=True)


def _put_away(data: Path, keep: bool) -> None:
    if keep and _size(data):
        name = printable(shlex.quote(str(data)))
        what = "kept perf's own file, whose stack dumps can hold secrets"
        click.echo(f"{what}: `unwind-audit pack {name}` packs it again", err=True)
    else:
        data.unlink(missing_ok=True)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
