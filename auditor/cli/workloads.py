"""Defines the command `unwind-audit workloads`."""

import click

from unwind_audit.auditor.cli.output import print_document
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.record.guest.timing_script import timing_script
from unwind_audit.auditor.record.guest.workload import ALL, chosen
from unwind_audit.text import printable


@click.command("workloads")
@click.argument("names", nargs=-1, metavar="[NAME|FILE]...")
@click.option("--script", is_flag=True, help="Print a shell script that times them with hyperfine.")
def command(names: tuple[str, ...], script: bool) -> Status:
    """List the workloads of `--workload`, or write a script that times them on real hardware.

    Without a name, it takes all the shipped workloads. Run the script once with the old packages installed
    and once with the new, and give its two files to `diff --timings`.

    \b
      unwind-audit workloads
      unwind-audit workloads --script sqlite zstd >time.sh
    """
    workloads = chosen([], names or [ALL])
    lines = (printable(f"{each.name:<11} {each.description}").rstrip() + "\n" for each in workloads)
    print_document([timing_script(workloads)] if script else lines)
    return Status.PASSED
