"""Defines `unwind-audit pack RECORDING [PATH...]`."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

import click

from unwind_audit.auditor.audit import pipeline
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.cli import destinations
from unwind_audit.auditor.cli import options as shared
from unwind_audit.auditor.cli.entry import complain
from unwind_audit.auditor.cli.progress import terminal_progress
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.cli.terminal import new_screen, show, verbosity_options
from unwind_audit.auditor.record.packing import Packed, pack
from unwind_audit.auditor.replay.measure import module_finder
from unwind_audit.auditor.replay.opening import STANDARD_INPUT
from unwind_audit.reports.model.result import Problem
from unwind_audit.text import counted, listed, path_name
from unwind_audit.unwind.corpus.format import SUFFIX

CORPUS_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)


@click.command("pack")
@click.argument("recording")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option(
    "-o",
    "--output",
    type=CORPUS_FILE,
    metavar="FILE",
    help=f"The corpus.  [default: RECORDING's name and {SUFFIX}, in this directory]",
)
@shared.with_options(shared.MODULES, shared.ENGINE)
@verbosity_options
def command(recording: str, paths: tuple[str, ...], output: Path | None, options: Options) -> Status:
    """Make a corpus: one file with the samples and their modules' tables, symbols and verdicts, but no code.

    It replays on any host with the same outcomes. Of each stack dump it keeps only addresses, so it has none
    of the program's environment, arguments or buffers. Packing an older corpus again removes those from it.
    RECORDING and PATH are as for `replay`.
    """
    name = "perf.data" if recording == STANDARD_INPUT else os.path.basename(os.path.abspath(recording))
    output = output or Path(name + SUFFIX)
    destinations.check_recording(output)
    collected = pipeline.collect(paths, options, terminal_progress())
    finder = module_finder(collected.packages, collected.refs, options)
    packed = pack(recording, output, finder, options.trust_stack_size)
    return report(recording, output, packed, collected.problems + finder.problems)


def report(recording: str, corpus: Path, packed: Packed, problems: Sequence[Problem]) -> Status:
    screen, name = new_screen(), path_name(str(corpus))
    screen.row("wrote", f"{name}: {counted(packed.samples, 'sample')}")
    for earlier in packed.renamed:
        screen.row("kept", f"the earlier recording, as {path_name(earlier.name)}")
    if packed.changed:
        changed = counted(packed.changed, "sample")
        screen.row("warning", f"{changed} cannot be walked as before without the program's data")
    if packed.info.lost_records:
        screen.row("warning", f"the kernel dropped {counted(packed.info.lost_records, 'record')}")
    if packed.missing:
        screen.row("warning", f"stacks will end in modules that were not found: {listed(packed.missing)}")
        screen.row("fix", "pack with their packages as PATH, or with --sysroot or --debuginfod")
    screen.row("next", f"unwind-audit replay {shlex.quote(name)}")
    show(screen)
    problems = [*problems, *(Problem(input=recording, message=defect) for defect in packed.info.defects)]
    for problem in problems:
        complain(f"{problem.input}: {problem.message}", problem.hint)
    return Status.INCOMPLETE if problems else Status.PASSED
