"""`unwind-audit doctor [RECORDING [PATH...]]` says why stacks are not whole."""

import click

from unwind_audit.auditor.audit import assemble
from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.cli import options as shared
from unwind_audit.auditor.cli.entry import complain
from unwind_audit.auditor.cli.output import print_document
from unwind_audit.auditor.cli.progress import terminal_progress
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.cli.terminal import new_screen, show, verbosity_options
from unwind_audit.auditor.commands.doctor.host import host_checks, kernel_checks, read_config
from unwind_audit.auditor.inputs.refs import shown
from unwind_audit.errors import UnreadableInput
from unwind_audit.reports.model.doctor import Checkup, Health
from unwind_audit.reports.terminal import doctor
from unwind_audit.rules.facts.package import KernelFacts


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
@shared.with_options(shared.CHOICE, shared.MODULES, shared.ENGINE)
@verbosity_options
def command(
    recording: str | None, paths: tuple[str, ...], kernel_config: str | None, form: str, options: Options
) -> Status:
    """Say why a recording, a kernel or this host cannot give whole stacks, and how to fix that.

    RECORDING and PATH are as for `replay`. Without a recording it checks the given kernel config, or else
    this host. The exit status is 1 if a check fails; warnings leave it 0.

    \b
      unwind-audit doctor perf.data
      unwind-audit doctor perf.data --sysroot /proc/1234/root
    """
    of_a_recording = (options.sysroots, options.debuginfod, options.event, options.processes)
    if recording is None and (any(of_a_recording) or options.trust_stack_size):
        raise click.UsageError(
            "--event, --process, --sysroot, --debuginfod and --trust-stack-size need a RECORDING"
        )
    kernel = None if kernel_config is None else read_config(kernel_config)
    if recording is None:
        checkup, complete = Checkup.of(kernel_checks(kernel) if kernel else host_checks()), True
    else:
        checkup, complete = _examine(recording, paths, kernel, options)
    if form == "json":
        print_document(doctor.as_json(checkup))
    else:
        screen = new_screen()
        doctor.draw(screen, checkup, assemble.run("doctor", [recording or "", *paths], options))
        show(screen)
    if not complete:
        return Status.INCOMPLETE
    return Status.FAILED if checkup.count(Health.FAIL) else Status.PASSED


def _examine(
    recording: str, paths: tuple[str, ...], kernel: KernelFacts | None, options: Options
) -> tuple[Checkup, bool]:
    """Returns the checks, and whether every input could be read."""
    from unwind_audit.auditor.audit import pipeline  # These are slow to import.
    from unwind_audit.auditor.commands.doctor.recording import recording_checkup, unreadable
    from unwind_audit.auditor.replay.measure import module_finder

    collected = pipeline.collect(paths, options, terminal_progress())
    finder = module_finder(collected.packages, collected.refs, options)
    try:
        with finder.open(recording, options) as opened:
            checkup, readable = recording_checkup(shown(recording), opened, kernel, collected, options), True
    except UnreadableInput as error:
        checkup, readable = unreadable(shown(recording), error), False
    problems = collected.problems + finder.problems
    for problem in problems:
        complain(f"{problem.input}: {problem.message}", problem.hint)
    return checkup, readable and not problems
