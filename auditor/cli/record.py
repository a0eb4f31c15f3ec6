"""`unwind-audit record -- COMMAND...`"""

import shlex
from pathlib import Path

import click

from unwind_audit.auditor.cli.pack import CORPUS_FILE, SECRETS, report
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.commands.doctor.samples import LARGEST_DUMP
from unwind_audit.auditor.record.packing import NothingToPack, pack
from unwind_audit.auditor.record.recorder import Plan, check_ready, private_file_beside, run_perf
from unwind_audit.auditor.replay.modules import ModuleFinder
from unwind_audit.errors import UnreadableInput
from unwind_audit.text import printable
from unwind_audit.unwind.corpus.format import SUFFIX


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.argument("arguments", metavar="-- COMMAND...", nargs=-1, required=True)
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
    help="How much of the stack each sample holds.  [default: 16384; 32768 on s390x and ppc64]",
)
@click.option("-a", "--all-cpus", is_flag=True, help="Sample the whole system while the command runs.")
@click.option("--keep-perf-data", is_flag=True, help="Keep perf's own file beside the corpus.")
def command(
    arguments: tuple[str, ...],
    output: Path,
    frequency: int,
    dump_size: int | None,
    all_cpus: bool,
    keep_perf_data: bool,
) -> Status:
    """Run a command under perf, and pack the samples into a corpus for `replay`.

    Ctrl-C ends the recording, and what it has is packed. The exit status is not the command's.
    """
    plan = Plan(arguments, frequency, dump_size, all_cpus)
    check_ready(plan)
    data = private_file_beside(output)
    click.echo(f"warning: {SECRETS}", err=True)
    finder, needed = ModuleFinder([], {}), True
    try:
        _record(plan, data)
        packed = pack(str(data), output, finder)
        needed = bool(packed.info.defects or packed.missing)
    except NothingToPack as error:
        needed = False
        raise NothingToPack("the command ended before any sample was taken", error.hint) from error
    finally:
        _put_away(data, keep=keep_perf_data or needed)
    return report(str(data), output, packed, finder.problems)


def _record(plan: Plan, data: Path) -> None:
    status, interrupted = run_perf(plan, data)
    if not _size(data):
        raise UnreadableInput(
            f"perf recorded nothing, and ended with status {status}",
            "its own message is above; `unwind-audit doctor` checks this host. "
            "In a container, perf also needs CAP_PERFMON and a seccomp profile that allows perf_event_open",
        )
    if status and not interrupted:
        ending = f"status {status}" if status > 0 else f"signal {-status}"
        click.echo(f"warning: the command or perf ended with {ending}", err=True)


def _put_away(data: Path, keep: bool) -> None:
    if keep and _size(data):
        name = printable(shlex.quote(str(data)))
        click.echo(f"kept perf's own file: `unwind-audit pack {name}` packs it again", err=True)
    else:
        data.unlink(missing_ok=True)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
