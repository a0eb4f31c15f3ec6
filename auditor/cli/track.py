"""Defines `unwind-audit track`."""

import functools
from pathlib import Path

import click

from unwind_audit.auditor.cli import options as shared
from unwind_audit.auditor.cli.entry import complain
from unwind_audit.auditor.cli.output import Writer, format_options, print_document
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.cli.terminal import new_screen
from unwind_audit.auditor.commands.track.history import track
from unwind_audit.auditor.inputs.refs import Selection
from unwind_audit.reports.track import bugs, formats, terminal


@click.command("track")
@click.argument("start")
@click.argument("later", metavar="LATER...", nargs=-1)
@click.option(
    "--bugs",
    "bugs_folder",
    type=click.Path(file_okay=False, readable=False, path_type=Path),
    metavar="DIR",
    help="Write a report, SOURCE.md, for each source package that needs a person.",
)
@shared.ARCH
@shared.PACKAGE
@format_options(formats.FORMATS)
def command(
    start: str,
    later: tuple[str, ...],
    bugs_folder: Path | None,
    arch: tuple[str, ...],
    package: tuple[str, ...],
    format: str | None,
    files: tuple[Path, ...],
) -> Status:
    """Follow a mass rebuild: what is done, what waits, what needs a person, and what to build next.

    The arguments are saved results, oldest first. START is the distribution before the change. A later one
    may hold only some packages, as a side tag does, and lies over the earlier ones. The exit status is 1
    while a package needs work, and 3 if a result is incomplete or out of order.

    \b
      unwind-audit track start.json week1.json week2.json -o board.html --bugs bugs/
      unwind-audit track start.json week*.json --format order | head -n 200
    """
    tracked = track((start, *later), Selection(arch, package))
    writer = Writer()
    writer.write_files(files, functools.partial(formats.pieces_with_charts, tracked))
    if bugs_folder:
        writer.write_folder(bugs_folder, bugs.reports(tracked), stale="*.md")
    if format in (None, "text"):
        screen = new_screen()
        terminal.draw(screen, tracked)
        writer.show(screen)
    elif format:
        print_document(formats.pieces_with_charts(tracked, format, None)[0])
        for problem in tracked.problems:
            complain(f"{problem.input}: {problem.message}", problem.hint)
    if writer.failed or not tracked.complete:
        return Status.INCOMPLETE
    return Status.FAILED if tracked.needs_work else Status.PASSED
