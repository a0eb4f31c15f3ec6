"""`unwind-audit diff`"""

import functools
import os
from pathlib import Path

import click

from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.cli import options as shared
from unwind_audit.auditor.cli.entry import warn
from unwind_audit.auditor.cli.output import Writer, format_options, print_document
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.cli.terminal import new_screen
from unwind_audit.auditor.commands.diff import compare
from unwind_audit.auditor.inputs.refs import shown
from unwind_audit.auditor.store.saved_results import SUFFIXES, load_result
from unwind_audit.errors import UsageError
from unwind_audit.reports.diff import formats, terminal
from unwind_audit.reports.model.result import Result


@click.command("diff")
@click.argument("old")
@click.argument("new")
@shared.with_options(shared.POLICY, shared.SELECTION, shared.GUEST, shared.MODULES, shared.ENGINE)
@format_options(formats.FORMATS)
def command(old: str, new: str, options: Options, format: str | None, files: tuple[Path, ...]) -> Status:
    """Show what improved, regressed, appeared or went between OLD and NEW.

    Each is a saved result (.json, .json.gz) or anything that `audit` takes. The exit status is 1 if a
    package regressed, and 3 if a side is incomplete.

    \b
      unwind-audit diff before/ after/
      unwind-audit diff before/ after/ --base fedora:43/s390x --workload all
      unwind-audit diff before.json after.json -o change.wiki
    """
    saved = {name: _load(name) for name in (old, new) if _is_saved(name)}  # Before any long audit.
    for name, result in saved.items():
        _warn_of_idle_options(shown(name), result, options)
    before, after = (saved.get(name) or _audit(name, options) for name in (old, new))
    diff = compare(before, after, (shown(old), shown(new)), options.selection)
    for warning in sorted({*before.gate.warnings, *after.gate.warnings}):
        warn(warning)
    writer = Writer(baselines=list(saved))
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


def _load(name: str) -> Result:
    result = load_result(name)
    if result.shard:
        raise UsageError(f"{shown(name)} is one shard of a run", "join the shards with `merge` first")
    return result


def _warn_of_idle_options(name: str, saved: Result, options: Options) -> None:
    if options.policy not in ("default", saved.gate.policy):
        warn(f"--policy has no effect on {name}, which keeps the policy that it was audited under")
    if options.run or options.workloads:
        warn(f"--run and --workload have no effect on {name}, which keeps the recordings that it has")


def _audit(name: str, options: Options) -> Result:
    from unwind_audit.auditor.audit import pipeline
    from unwind_audit.auditor.cli.progress import terminal_progress

    return pipeline.audit([name], options, terminal_progress())
