"""Defines the command `unwind-audit diff`."""

import functools
import os
from pathlib import Path

import click

from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.cli import options as shared
from unwind_audit.auditor.cli.entry import warn
from unwind_audit.auditor.cli.group import SectionedCommand
from unwind_audit.auditor.cli.output import Writer, format_options, print_document
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.cli.terminal import new_screen
from unwind_audit.auditor.commands.diff import compare
from unwind_audit.auditor.commands.diff.effects import under_walker
from unwind_audit.auditor.commands.diff.timings import with_timings
from unwind_audit.auditor.inputs.refs import shown
from unwind_audit.auditor.store.saved_results import SUFFIXES, load_whole_result
from unwind_audit.reports.diff import formats, terminal
from unwind_audit.reports.model.result import Result


@click.command("diff", cls=SectionedCommand)
@click.argument("old")
@click.argument("new")
@click.option(
    "--timings",
    nargs=2,
    multiple=True,
    metavar="OLD NEW",
    help="Benchmarks from real hardware, as two JSON files of hyperfine or pyperf. Repeatable.",
)
@shared.with_options(
    shared.POLICY, shared.SELECTION, shared.GUEST, shared.MODULES, shared.WALKER, shared.ENGINE
)
@format_options(formats.FORMATS)
def command(
    old: str,
    new: str,
    timings: tuple[tuple[str, str], ...],
    options: Options,
    format: str | None,
    files: tuple[Path, ...],
) -> Status:
    """Show what improved, regressed, appeared or went between OLD and NEW.

    Each is a saved result (.json, .json.gz) or anything that `audit` takes. The exit status is 1 if a
    package regressed, and 3 if a side is incomplete.

    \b
      unwind-audit diff before/ after/
      unwind-audit diff before/ after/ --base fedora:43/s390x --workload all
      unwind-audit diff before.json after.json --timings old.json new.json -o change.wiki
    """
    # Saved results are opened before any long audit.
    saved = {name: load_whole_result(name) for name in (old, new) if _is_saved(name)}
    for name, result in saved.items():
        _warn_of_idle_options(shown(name), result, options)
        saved[name] = under_walker(result, options.walker) if options.walker else result
    before, after = (saved.get(name) or _audit(name, options) for name in (old, new))
    diff = with_timings(compare(before, after, (shown(old), shown(new)), options.selection), timings)
    for warning in sorted({*before.gate.warnings, *after.gate.warnings}):
        warn(warning)
    writer = Writer(may_replace=any(side.packages or side.recordings for side in (before, after)))
    writer.write_files(files, functools.partial(formats.pieces_with_charts, diff))
    if format in (None, "text"):
        screen = new_screen()
        terminal.draw(screen, diff)
        writer.show(screen)
    elif format:
        print_document(formats.pieces_with_charts(diff, format, None)[0])
    if writer.failed or not diff.complete:
        return Status.INCOMPLETE
    return Status.FAILED if diff.regressed else Status.PASSED


def _is_saved(name: str) -> bool:
    return name.lower().endswith(SUFFIXES) and not os.path.isdir(name)


def _warn_of_idle_options(name: str, saved: Result, options: Options) -> None:
    if options.policy not in ("default", saved.gate.policy):
        warn(f"--policy has no effect on {name}, which keeps the policy that it was audited under")
    if options.run or options.workloads:
        warn(f"--run and --workload have no effect on {name}, which keeps the recordings that it has")
    if options.walker and any(each.walker != options.walker for each in saved.recordings if not each.walkers):
        warn(f"--walker has no effect on a recording of {name} that has no stack dumps of that architecture")


def _audit(name: str, options: Options) -> Result:
    from unwind_audit.auditor.audit import pipeline
    from unwind_audit.auditor.cli.progress import terminal_progress

    return pipeline.audit([name], options, terminal_progress())
