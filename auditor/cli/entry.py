"""Runs a command and turns whatever happens into a message and an exit status."""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from unwind_audit.auditor.cli.group import group
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.system.process import collect_seldom, skip_last_collection
from unwind_audit.errors import Error, UsageError
from unwind_audit.text import printable


def main() -> NoReturn:
    collect_seldom()
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    if "_UNWIND_AUDIT_COMPLETE" in os.environ:
        group.main(prog_name="unwind-audit")
    status = run(sys.argv[1:])
    skip_last_collection()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    # Not through group.main(), which would turn a closed pipe into status 1, "violations".
    try:
        with group.make_context("unwind-audit", list(arguments)) as context:
            status = group.invoke(context)
        sys.stdout.flush()
        return int(status or Status.PASSED)
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.ClickException as error:
        error.show()
        return Status.USAGE
    except Error as error:
        complain(error.message, error.hint)
        return Status.USAGE if isinstance(error, UsageError) else Status.INCOMPLETE
    except (KeyboardInterrupt, click.Abort):
        complain("interrupted")
        return Status.INTERRUPTED
    except OSError as error:
        return _system_error(error)
    except Exception:
        import traceback

        traceback.print_exc()
        complain("this is a bug in unwind-audit", "please report it with the lines above")
        return Status.BUG


def complain(message: str, hint: str = "") -> None:
    click.echo(f"error: {printable(message)}", err=True)
    if hint:
        click.echo(f"hint: {printable(hint)}", err=True)


def _system_error(error: OSError) -> Status:
    try:
        sys.stdout.flush()
    except OSError:  # Python flushes again at exit; let that succeed.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if isinstance(error, BrokenPipeError):
        complain("standard output was closed before everything was written")
    else:
        complain(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
    return Status.INCOMPLETE
