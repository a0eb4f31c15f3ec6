"""Defines `unwind-audit merge`."""

from dataclasses import fields

import click

from unwind_audit.auditor.audit.options import Options
from unwind_audit.auditor.cli import options as shared
from unwind_audit.auditor.cli.output import Output, emit, output_options
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.commands.merge import merge


@click.command("merge")
@click.argument("results", metavar="RESULT...", nargs=-1, required=True)
@shared.with_options(
    shared.GATE, shared.SAMPLES, shared.FORECAST, shared.MODULES, shared.WALKER, shared.ENGINE
)
@output_options
def command(results: tuple[str, ...], options: Options, output: Output) -> Status:
    """Join the results of a sharded audit into the result of the whole.

    Each RESULT was saved by `unwind-audit --shard I/N -o RESULT.json`. The options of the shards apply,
    unless they are given here. A missing, repeated or foreign shard makes the result incomplete.
    """
    source = click.get_current_context().get_parameter_source
    overrides = {
        field.name: getattr(options, field.name)
        for field in fields(Options)
        if source(field.name) is click.core.ParameterSource.COMMANDLINE
        or getattr(options, field.name) != getattr(Options(), field.name)
    }
    return emit(merge(results, overrides), output)
