"""Runs a command and turns whatever happens into a message and an exit status."""

import errno
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

import click

from unwind_audit.auditor.cli import streams
from unwind_audit.auditor.cli.group import group
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.system.process import (
    Terminated,
    collect_seldom,
    raise_on_termination,
    skip_last_collection,
)
from unwind_audit.errors import Error, UsageError
from unwind_audit.text import printable


def main() -> NoReturn:
    collect_seldom()
    streams.prepare()
    raise_on_termination()
    if "_UNWIND_AUDIT_COMPLETE" in os.environ:
        group.main(prog_name="unwind-audit")
    status = run(sys.argv[1:])
    streams.release()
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
        with suppress(OSError):
            error.show()
        return Status.USAGE
    except Error as error:
        complain(error.message, error.hint)
        return Status.USAGE if isinstance(error, UsageError) else Status.INCOMPLETE
    except Terminated as ending:
        complain("terminated by a signal")
        return 128 + ending.number
    except (KeyboardInterrupt, click.Abort):
        complain("interrupted")
        return Status.INTERRUPTED
    except OSError as error:
        complain(_described(error))
        return Status.INCOMPLETE
    except Exception:
        import traceback

        with suppress(OSError):
            traceback.print_exc()
        complain("this is a bug in unwind-audit", "please report it with the lines above")
        return Status.BUG


def _described(error: OSError) -> str:
    if error.errno in (errno.EPIPE, errno.EBADF):
        return "standard output was closed before everything was written"
    return f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)


def complain(message: str, hint: str = "") -> None:
    _say("error", message)
    if hint:
        _say("hint", hint)


def warn(message: str) -> None:
    from unwind_audit.auditor.cli.terminal import is_quiet  # `--help` does without the layout code.

    if not is_quiet():
        _say("warning", message)


def _say(kind: str, message: str) -> None:
    with suppress(OSError):  # There is nowhere left to say it; the exit status still does.
        click.echo(f"{kind}: {printable(message)}", err=True)
