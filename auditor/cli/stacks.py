"""`unwind-audit stacks RECORDING [PATH...]`"""

import sys
from collections.abc import Iterable, Iterator

import click

from unwind_audit.auditor.audit import pipeline
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.cli import options as shared
from unwind_audit.auditor.cli.entry import complain
from unwind_audit.auditor.cli.progress import terminal_progress
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.commands.stacks import ChainName, exported_samples, listed_sample
from unwind_audit.auditor.replay.measure import module_finder
from unwind_audit.errors import UnreadableInput
from unwind_audit.reports.model.result import Problem
from unwind_audit.reports.profiles import export
from unwind_audit.text import printable
from unwind_audit.unwind.blame.chains import SampleStacks
from unwind_audit.unwind.blame.totals import walk_samples
from unwind_audit.unwind.perf.recording import NameCode


@click.command("stacks")
@click.argument("recording")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "jsonl", "folded", "perf-script"]),
    default="text",
    show_default=True,
    help="`folded` is for flame graph tools; `perf-script` also for Firefox Profiler and speedscope.",
)
@click.option(
    "--chain",
    type=click.Choice(["reference", "kernel", "best"]),
    default="best",
    show_default=True,
    help="The chain of those two formats. `best` continues the reference with the kernel's chain, "
    "and marks a stack that is cut.",
)
@shared.with_options(shared.CHOICE, shared.MODULES, shared.WALKER, shared.ENGINE)
def command(recording: str, paths: tuple[str, ...], form: str, chain: ChainName, options: Options) -> Status:
    """Print each sample's three chains: recorded by the kernel, replayed, and the reference by unwind tables.

    Or export one chain for a viewer. RECORDING and PATH are as for `replay`.

    \b
      unwind-audit stacks perf.data --format perf-script > profile.txt
    """
    collected = pipeline.collect(paths, options, terminal_progress())
    finder = module_finder(collected.packages, collected.refs, options)
    problems = collected.problems
    try:
        with finder.open(recording, options, every_event=form in ("text", "jsonl")) as opened:
            samples = walk_samples(opened, opened.locator(), options.walker)
            sys.stdout.writelines(_written(samples, form, chain, opened.name_code))
        for note in opened.notes():
            click.echo(f"note: {printable(note)}", err=True)
        problems += [Problem(input=recording, message=defect) for defect in opened.info.defects]
    except UnreadableInput as error:
        problems.append(Problem(input=recording, message=error.message, hint=error.hint))
    problems += finder.problems
    for problem in problems:
        complain(f"{problem.input}: {problem.message}", problem.hint)
    return Status.INCOMPLETE if problems else Status.PASSED


def _written(
    samples: Iterable[SampleStacks], form: str, chain: ChainName, name_code: NameCode
) -> Iterator[str]:
    if form == "folded":
        return export.folded(exported_samples(samples, chain, None))
    if form == "perf-script":
        return export.perf_script(exported_samples(samples, chain, name_code))
    write = export.text if form == "text" else export.jsonl
    return (write(listed_sample(sample, named=form == "text")) for sample in samples)
