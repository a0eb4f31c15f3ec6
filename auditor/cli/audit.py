"""`unwind-audit [audit] PATH...`"""

import click

from unwind_audit.auditor.audit import pipeline
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.cli import options as shared
from unwind_audit.auditor.cli.output import Output, emit, output_options
from unwind_audit.auditor.cli.progress import terminal_progress
from unwind_audit.auditor.cli.status import Status


@click.command("audit")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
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
def command(paths: tuple[str, ...], options: Options, output: Output) -> Status:
    """Audit packages and ELF files, print a summary and write unwind-audit.html.

    PATH is a directory, an RPM, a .deb, a tar archive of a root file system, an ELF file, the URL of a
    repository or package, a .repo file, copr:OWNER/PROJECT[/CHROOT], copr:BUILD_ID, koji:NVR, koji-task:ID or
    fedora:RELEASE[+updates]/ARCH. Recordings that lie in a directory are unwound against its packages.
    """
    return emit(pipeline.audit(paths, options, terminal_progress()), output)
