"""Decides how a summary is printed: its width, its colours, and how much of it `-q` and `-v` ask for."""

import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import click

from unwind_audit.reports.terminal.screen import DEFAULT_WIDTH, Screen, Verbosity

_Command = TypeVar("_Command", bound=Callable[..., Any])
_KEY = "unwind_audit.verbosity"


def verbosity_options(command: _Command) -> _Command:
    """Adds -q and -v. The command gets no argument for them, since `new_screen` applies them."""
    options = (
        ("-v", "--verbose", "Print every finding and check, with its evidence."),
        ("-q", "--quiet", "Print nothing but errors, a line for each, on standard error."),
    )
    for short, long, help in options:
        option = click.option(short, long, is_flag=True, expose_value=False, callback=_remember, help=help)
        command = option(command)
    return command


def _remember(context: click.Context, option: click.Parameter, given: bool) -> None:
    """Notes the option in the context. Of -q and -v, the later one wins."""
    if given:
        context.meta[_KEY] = Verbosity(option.name)


def _verbosity() -> Verbosity:
    context = click.get_current_context(silent=True)
    return Verbosity(context.meta.get(_KEY, Verbosity.NORMAL)) if context else Verbosity.NORMAL


def is_quiet() -> bool:
    return _verbosity() is Verbosity.QUIET


def new_screen() -> Screen:
    if not sys.stdout.isatty():
        return Screen(verbosity=_verbosity())
    colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return Screen(min(shutil.get_terminal_size().columns, DEFAULT_WIDTH), colour, _verbosity())


def show(screen: Screen) -> None:
    """Prints the screen, or with -q only its errors."""
    if screen.verbosity is not Verbosity.QUIET:
        sys.stdout.write(screen.text())
        return
    with suppress(OSError):  # The exit status still tells.
        click.echo(screen.errors(), err=True, nl=False)
