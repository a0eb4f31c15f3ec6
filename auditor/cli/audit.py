"""Defines `unwind-audit audit`, the default command."""

import click

from unwind_audit.auditor.audit import pipeline
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.cli import options as shared
from unwind_audit.auditor.cli.group import SectionedCommand
from unwind_audit.auditor.cli.output import Output, emit, output_options
from unwind_audit.auditor.cli.progress import terminal_progress
from unwind_audit.auditor.cli.status import Status


@click.command("audit", cls=SectionedCommand)
@click.argument("paths", metavar="PATH...", nargs=-1)
@click.option(
    "--pid",
    "pids",
    multiple=True,
    metavar="PID",
    type=click.IntRange(min=1),
    help="Audit the files that this running process has mapped. Repeatable.",
)
@click.option("--with-libraries", is_flag=True, help="Also audit the libraries that the programs would load.")
@shared.with_options(
    shared.GATE,
    shared.SELECTION,
    shared.VERIFY_CFI,
    shared.SAMPLES,
    shared.GUEST,
    shared.FORECAST,
    shared.MODULES,
    shared.WALKER,
    shared.ENGINE,
    shared.CLUSTER,
)
@output_options
def command(paths: tuple[str, ...], pids: tuple[int, ...], options: Options, output: Output) -> Status:
    """Audit packages and ELF files, print a summary and write unwind-audit.html.

    PATH is a directory, an ELF file, a package (RPM, .deb, wheel, jar, conda or Arch), a tar archive of a
    root file system, a container image (an OCI layout, or what `docker save` writes), the URL of a repository
    or package, a .repo file, copr:OWNER/PROJECT[/CHROOT], copr:BUILD_ID, koji:NVR, koji-task:ID or
    fedora:RELEASE[+updates]/ARCH. Recordings that lie in a directory are unwound against its packages.

    \b
      unwind-audit RPMS/ --policy fedora
      unwind-audit repo/ --baseline last.json -o result.json
      unwind-audit repo/ --samples perf.data
    """
    if not (paths := (*paths, *(f"pid:{pid}" for pid in pids))):
        raise click.UsageError("Missing argument 'PATH...'.")
    return emit(pipeline.audit(paths, options, terminal_progress()), output)
