"""`unwind-audit doctor [RECORDING [PATH...]]`"""

import dataclasses
import json
import sys

import click

from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.cli import options as shared
from unwind_audit.auditor.cli.entry import complain
from unwind_audit.auditor.cli.output import new_screen, print_document
from unwind_audit.auditor.cli.progress import terminal_progress
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.commands.doctor.host import host_checks
from unwind_audit.auditor.commands.doctor.kernel import kernel_checks, read_config
from unwind_audit.auditor.inputs.refs import shown
from unwind_audit.errors import UnreadableInput
from unwind_audit.reports.model.doctor import Health, HealthCheck
from unwind_audit.rules.facts.package import KernelFacts
from unwind_audit.text import counted

SCHEMA_VERSION = 1


@click.command("doctor")
@click.argument("recording", required=False)
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option("--kernel-config", metavar="FILE", help="Check this kernel config, plain or gzipped.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="What to print.",
)
@shared.with_options(shared.MODULES, shared.ENGINE)
def command(
    recording: str | None, paths: tuple[str, ...], kernel_config: str | None, form: str, options: Options
) -> Status:
    """Say why a recording, a kernel or this host cannot give whole stacks, and how to fix that.

    RECORDING and PATH are as for `replay`. Without a recording it checks the given kernel config, or else
    this host. The exit status is 1 if a check fails; warnings leave it 0.
    """
    if recording is None and (options.sysroots or options.debuginfod or options.trust_stack_size):
        raise click.UsageError("--sysroot, --debuginfod and --trust-stack-size need a RECORDING")
    kernel = None if kernel_config is None else read_config(kernel_config)
    if recording is None:
        checks, complete = kernel_checks(kernel) if kernel else host_checks(), True
    else:
        checks, complete = _examine(recording, paths, kernel, options)
    if form == "json":
        document = {
            "schema_version": SCHEMA_VERSION,
            "checks": [dataclasses.asdict(check) for check in checks],
        }
        print_document(json.dumps(document, indent=1) + "\n")
    else:
        _show(checks)
    if not complete:
        return Status.INCOMPLETE
    return Status.FAILED if any(check.status is Health.FAIL for check in checks) else Status.PASSED


def _examine(
    recording: str, paths: tuple[str, ...], kernel: KernelFacts | None, options: Options
) -> tuple[list[HealthCheck], bool]:
    """The checks, and whether every input could be read."""
    from unwind_audit.auditor.audit import pipeline  # These are slow to import.
    from unwind_audit.auditor.commands.doctor.recording import recording_checks, unreadable
    from unwind_audit.auditor.replay.measure import module_finder
    from unwind_audit.auditor.replay.opening import open_recording

    collected = pipeline.collect(paths, options, terminal_progress())
    finder = module_finder(collected.packages, collected.refs, options)
    packaged = [kernel for package in collected.packages for kernel in package.kernels]
    try:
        with open_recording(recording, options.trust_stack_size) as opened:
            checks, readable = recording_checks(opened, finder, kernel, packaged), True
    except UnreadableInput as error:
        checks, readable = [unreadable(shown(recording), error)], False
    problems = collected.problems + finder.problems
    for problem in problems:
        complain(f"{problem.input}: {problem.message}", problem.hint)
    return checks, readable and not problems


def _show(checks: list[HealthCheck]) -> None:
    screen = new_screen()
    labels = {Health.OK: "ok", Health.WARN: "warning", Health.FAIL: "FAILED"}
    for check in checks:
        screen.row(labels[check.status], f"{check.id}: {check.message}")
        if check.fix:
            screen.row("fix", check.fix)
    failed, warned = (
        sum(check.status is status for check in checks) for status in (Health.FAIL, Health.WARN)
    )
    screen.heading(f"{counted(len(checks), 'check')}: {failed} failed, {counted(warned, 'warning')}")
    sys.stdout.write(screen.text())
