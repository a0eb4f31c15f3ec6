"""`unwind-audit stacks RECORDING [PATH...]`"""

import sys

import click

from unwind_audit.auditor.audit import pipeline
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.cli import options as shared
from unwind_audit.auditor.cli.entry import complain
from unwind_audit.auditor.cli.progress import terminal_progress
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.commands import stacks as stack_formats
from unwind_audit.auditor.replay.measure import module_finder
from unwind_audit.auditor.replay.opening import open_recording
from unwind_audit.errors import UnreadableInput
from unwind_audit.reports.model.result import Problem
from unwind_audit.unwind.blame.totals import walk_samples
from unwind_audit.unwind.walks.sites import Locator


@click.command("stacks")
@click.argument("recording")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "jsonl", "folded"]),
    default="text",
    show_default=True,
    help="`folded` is the input of flame graph tools.",
)
@click.option(
    "--chain",
    type=click.Choice(["reference", "kernel"]),
    help="The chain to fold.  [default: the reference, where there is one]",
)
@shared.with_options(shared.MODULES, shared.WALKER, shared.ENGINE)
def command(recording: str, paths: tuple[str, ...], form: str, chain: str | None, options: Options) -> Status:
    """Print each sample's three chains: recorded by the kernel, replayed, and the reference by unwind tables.

    RECORDING and PATH are as for `replay`.
    """
    collected = pipeline.collect(paths, options, terminal_progress())
    finder = module_finder(collected.packages, collected.refs, options)
    problems = collected.problems
    try:
        with open_recording(recording, options.trust_stack_size) as opened:
            samples = walk_samples(opened, Locator(finder.for_recording(opened)), options.walker)
            if form == "folded":
                sys.stdout.writelines(stack_formats.folded(samples, chain))
            else:
                sys.stdout.writelines(
                    map(stack_formats.jsonl if form == "jsonl" else stack_formats.text, samples)
                )
        problems += [Problem(input=recording, message=defect) for defect in opened.info.defects]
    except UnreadableInput as error:
        problems.append(Problem(input=recording, message=error.message, hint=error.hint))
    problems += finder.problems
    for problem in problems:
        complain(f"{problem.input}: {problem.message}", problem.hint)
    return Status.INCOMPLETE if problems else Status.PASSED
