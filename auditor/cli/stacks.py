"""`unwind-audit stacks RECORDING [PATH...]` draws, exports or lists a recording's stacks."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from unwind_audit.auditor.audit import pipeline
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.cli import destinations
from unwind_audit.auditor.cli import options as shared
from unwind_audit.auditor.cli.entry import complain
from unwind_audit.auditor.cli.output import Writer
from unwind_audit.auditor.cli.progress import terminal_progress
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.cli.terminal import is_quiet, new_screen, verbosity_options
from unwind_audit.auditor.commands.stacks import ChainName, exported_samples, listed_sample
from unwind_audit.auditor.inputs.refs import shown
from unwind_audit.auditor.replay.inlined import InlinedCalls
from unwind_audit.auditor.replay.measure import module_finder
from unwind_audit.auditor.replay.modules import OpenRecording
from unwind_audit.errors import UnreadableInput
from unwind_audit.reports.model.result import Problem
from unwind_audit.reports.profiles import export
from unwind_audit.text import printable
from unwind_audit.unwind.blame.totals import walk_samples

_CHAINS = {
    "best": "Stacks come from the stack dumps, if there are any, and continue along the kernel's chain.",
    "reference": "Stacks are unwound from the dumps alone.",
    "kernel": "Stacks are the kernel's own chains, as a profiler that follows frame pointers sees them.",
}


@click.command("stacks")
@click.argument("recording")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option(
    "-o",
    "--output",
    "file",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Write a flame graph if FILE ends in .html or .svg, and else the text of --format.",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "jsonl", "folded", "perf-script"]),
    default="text",
    show_default=True,
    help="`text` and `jsonl` list all three chains of each sample. `folded` is for flame graph tools, and "
    "`perf-script` also for Firefox Profiler and speedscope.",
)
@click.option(
    "--chain",
    type=click.Choice(list(_CHAINS)),
    default="best",
    show_default=True,
    help="The chain to draw or export. `best` continues the reference with the kernel's chain, "
    "and marks a stack that is cut.",
)
@click.option("--no-inline", is_flag=True, help="Leave out the inlined calls that DWARF shows.")
@shared.with_options(shared.CHOICE, shared.MODULES, shared.WALKER, shared.ENGINE)
@verbosity_options
def command(
    recording: str,
    paths: tuple[str, ...],
    file: Path | None,
    form: str,
    chain: ChainName,
    no_inline: bool,
    options: Options,
) -> Status:
    """Draw a recording's stacks as a flame graph, export them for a viewer, or list each sample's chains.

    A sample has up to three chains: the kernel's own, our replay of the kernel's walk, and the reference,
    which is unwound from the stack dump. RECORDING and PATH are as for `replay`.

    \b
      unwind-audit stacks perf.data -o flame.html
      unwind-audit stacks perf.data --format perf-script -o profile.txt
    """
    if file:
        destinations.check(file)
        form = file.suffix.lower()[1:] if file.suffix.lower() in (".html", ".svg") else form
    collected = pipeline.collect(paths, options, terminal_progress())
    finder = module_finder(collected.packages, collected.refs, options)
    problems, writer = collected.problems, Writer()
    try:
        with (
            finder.open(recording, options, every_event=form in ("text", "jsonl")) as opened,
            InlinedCalls(finder.sources, opened.info) as inlined,
        ):
            text = _text(shown(recording), opened, options, form, chain, None if no_inline else inlined)
            if file:
                writer.write(file, text)
            else:
                sys.stdout.writelines(text)
        for note in () if is_quiet() else opened.notes():
            click.echo(f"note: {printable(note)}", err=True)
        problems += [Problem(input=recording, message=defect) for defect in opened.info.defects]
    except UnreadableInput as error:
        problems.append(Problem(input=recording, message=error.message, hint=error.hint))
    writer.show(new_screen())
    problems += finder.problems
    for problem in problems:
        complain(f"{problem.input}: {problem.message}", problem.hint)
    return Status.INCOMPLETE if problems or writer.failed else Status.PASSED


def _text(
    name: str,
    opened: OpenRecording,
    options: Options,
    form: str,
    chain: ChainName,
    inlined: InlinedCalls | None,
) -> Iterator[str]:
    samples = walk_samples(opened, opened.locator(), options.walker)
    if form in ("text", "jsonl"):
        write = export.text if form == "text" else export.jsonl
        yield from (write(listed_sample(sample, named=form == "text")) for sample in samples)
    elif form == "perf-script":
        yield from export.perf_script(exported_samples(samples, chain, inlined, opened.name_code))
    elif form == "folded":
        yield from export.folded(exported_samples(samples, chain, inlined))
    else:
        from unwind_audit.reports.html.flame_graph import render  # Jinja is slow to import.

        exported = exported_samples(samples, chain, inlined)
        yield render(exported, name, "svg" if form == "svg" else "html", [_CHAINS[chain]])
