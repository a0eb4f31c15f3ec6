"""Defines the command `unwind-audit inspect FILE...`."""

import json
import re
import sys
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

import click

from unwind_audit.auditor.cli.entry import complain
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.commands.inspection import Query, inspect
from unwind_audit.auditor.inputs.refs import Problems
from unwind_audit.errors import MalformedInput, UsageError
from unwind_audit.reports.terminal.inspection import file_text
from unwind_audit.unwind.elf.blob import FileBlob
from unwind_audit.unwind.elf.file import Elf
from unwind_audit.unwind.verdicts.function import Verdict

_ADDRESS = re.compile(r"0x[0-9a-fA-F]{1,16}")


@click.command("inspect")
@click.argument("paths", metavar="FILE...", nargs=-1, required=True)
@click.option(
    "-f",
    "--function",
    "functions",
    metavar="GLOB|0xADDRESS",
    multiple=True,
    help="Show only this function, with its evidence. Repeatable.",
)
@click.option(
    "--verdict",
    "verdicts",
    type=click.Choice([verdict.value for verdict in Verdict]),
    multiple=True,
    help="Show only functions with this verdict. Repeatable.",
)
@click.option("--evidence", is_flag=True, help="Show the evidence for every function listed.")
@click.option("--verify-cfi", is_flag=True, help="Show where the unwind table contradicts the code.")
@click.option(
    "--debug-file",
    type=click.Path(exists=True, dir_okay=False),
    help="The separate debug file of the one binary given, for names and .debug_frame.",
)
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", help="[default: text]")
def command(
    paths: tuple[str, ...],
    functions: tuple[str, ...],
    verdicts: tuple[str, ...],
    evidence: bool,
    verify_cfi: bool,
    debug_file: str | None,
    form: str,
) -> Status:
    """Show the verdict and the evidence for each function of ELF files, static archives and packages.

    \b
      unwind-audit inspect libz.so.1                     every function
      unwind-audit inspect libz.so.1 --verdict breaks    those that end the kernel's walk
      unwind-audit inspect zlib.rpm -f 'inflate*'        why these got their verdicts

    A binary is paired with its debug file if that is among the inputs, as in an audit.
    It applies no policy: the exit status is 0 unless an input cannot be read.
    """
    patterns = tuple(text for text in functions if not _ADDRESS.fullmatch(text))
    addresses = tuple(int(text, 16) for text in functions if _ADDRESS.fullmatch(text))
    query = Query(patterns, addresses, verdicts, evidence or bool(functions), verify_cfi)
    problems = Problems()
    documents: list[dict[str, Any]] = []
    shown = 0
    with ExitStack() as stack:
        debug = _debug_file(debug_file, stack) if debug_file else None
        for file in inspect(paths, query, debug, problems):
            shown += len(file.functions)
            if form == "json":
                documents.append(file.as_json())
            elif file.functions or not (functions or verdicts) or not (file.package or file.member):
                sys.stdout.writelines(file_text(file))
    if form == "json":
        listed = [asdict(problem) for problem in problems]
        click.echo(json.dumps({"schema_version": 1, "files": documents, "problems": listed}))
    for problem in problems:
        complain(f"{problem.input}: {problem.message}", problem.hint)
    if functions and not shown and not problems:
        click.echo("no function matches; for a stripped file's names, give its debug file too", err=True)
    return Status.INCOMPLETE if problems else Status.PASSED


def _debug_file(path: str, stack: ExitStack) -> Elf:
    try:
        return Elf(FileBlob(stack.enter_context(open(path, "rb"))))
    except MalformedInput as error:
        raise UsageError(f"--debug-file {path}: {error}") from error
