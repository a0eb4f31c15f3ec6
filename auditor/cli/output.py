"""The output options that commands share, and the writing of what they ask for."""

import functools
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from unwind_audit.auditor.cli.entry import complain
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.system.files import write_whole
from unwind_audit.errors import OutputError
from unwind_audit.reports.formats import FORMATS, SUFFIXES, render, render_with_charts
from unwind_audit.reports.model.result import Result
from unwind_audit.reports.terminal import summary
from unwind_audit.reports.terminal.screen import DEFAULT_WIDTH, Screen
from unwind_audit.text import path_name

Command = Callable[..., Status]
Renderer = Callable[[str, str], tuple[str, dict[str, str]]]  # As `render_with_charts`, less the result.


@dataclass(frozen=True, slots=True)
class Output:
    format: str | None = None  # For standard output.
    files: tuple[Path, ...] = ()
    html_dir: Path | None = None


def output_options(command: Command) -> Command:
    """Adds --format, -o and --html-dir, and passes them on as the one argument `output`."""

    @click.option(
        "--html-dir",
        type=click.Path(file_okay=False, readable=False, path_type=Path),
        metavar="DIR",
        help="Write the HTML report as an index and pages, for thousands of packages.",
    )
    @functools.wraps(command)
    def with_output(
        *args: Any, format: str | None, files: tuple[Path, ...], html_dir: Path | None, **kwargs: Any
    ) -> Status:
        return command(*args, output=Output(format, files, html_dir), **kwargs)

    return format_options(FORMATS)(with_output)


def format_options(formats: Sequence[str]) -> Callable[[Command], Command]:
    """Adds --format and -o, as the arguments `format` and `files`."""
    suffixes = [suffix for suffix, format in SUFFIXES.items() if format in formats]

    def check(context: click.Context, option: click.Parameter, paths: tuple[Path, ...]) -> tuple[Path, ...]:
        for path in paths:
            if _suffix(path) not in suffixes:
                raise click.BadParameter(f"{path.name!r} does not end in one of {' '.join(suffixes)}")
        return tuple(dict.fromkeys(paths))

    format_option = click.option(
        "--format",
        type=click.Choice(formats),
        metavar="FORMAT",
        help=f"Print this instead of the summary: {', '.join(formats)}.",
    )
    files_option = click.option(
        "-o",
        "--output",
        "files",
        type=click.Path(dir_okay=False, readable=False, path_type=Path),
        multiple=True,
        callback=check,
        help=f"Write a file, in the format of its suffix: {' '.join(suffixes)}. Repeatable.",
    )
    return lambda command: format_option(files_option(command))


def emit(result: Result, output: Output, default_report: str | None = "unwind-audit.html") -> Status:
    """Writes and prints what was asked for. `default_report` is written if nothing was."""
    files = output.files
    if default_report and output == Output():
        files = (Path(default_report),)
    writer = Writer()
    writer.write_files(files, functools.partial(render_with_charts, result))
    if output.html_dir:
        writer.write_site(result, output.html_dir)
    if output.format in (None, "text"):
        screen = new_screen()
        summary.draw(screen, result)
        writer.show(screen)
    elif output.format:
        print_document(render(result, output.format))
    if writer.failed or not result.complete:
        return Status.INCOMPLETE
    return Status.PASSED if result.passed else Status.FAILED


class Writer:
    """Writes each output on its own, so that one failure does not lose the others."""

    def __init__(self) -> None:
        self.written: list[str] = []
        self.failed = False

    def write_files(self, paths: Iterable[Path], renderer: Renderer) -> None:
        for path in paths:
            suffix = _suffix(path)
            text, charts = renderer(SUFFIXES[suffix], path_name(path.name[: -len(suffix)]))
            beside = [(path.with_name(name), chart) for name, chart in charts.items()]
            self._write([(path, text), *beside], path)

    def write_site(self, result: Result, folder: Path) -> None:
        from unwind_audit.reports.html.report import render_site

        self._write(_site_files(render_site(result), folder), folder / "index.html")

    def show(self, screen: Screen) -> None:
        """Prints the screen, and what was written."""
        if self.written:
            screen.gap()
            screen.row("wrote", ", ".join(self.written))
        sys.stdout.write(screen.text())

    def _write(self, files: Iterable[tuple[Path, str]], main: Path) -> None:
        try:
            for path, text in files:
                write_whole(path, _encoded(text, path))
        except OutputError as error:
            complain(error.message, error.hint)
            self.failed = True
        else:
            self.written.append(path_name(str(main)))


def _site_files(pages: Iterable[tuple[str, str]], folder: Path) -> Iterator[tuple[Path, str]]:
    """Afterwards, removes the pages of an earlier and larger report: they would show old verdicts."""
    names = set()
    for name, page in pages:
        names.add(name)
        yield folder / name, page
    for path in folder.glob("packages-[0-9]*.html"):
        with suppress(OSError):
            if path.name not in names and b" unwind-audit</title>" in path.read_bytes():
                path.unlink()


def new_screen() -> Screen:
    if not sys.stdout.isatty():
        return Screen()
    colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return Screen(min(shutil.get_terminal_size().columns, DEFAULT_WIDTH), colour)


def print_document(text: str) -> None:
    """In UTF-8 whatever the locale, as the same document would be in a file."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode("utf-8", "backslashreplace"))


def _suffix(path: Path) -> str:
    return next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), "")


def _encoded(text: str, path: Path) -> bytes:
    data = text.encode("utf-8", "backslashreplace")
    if path.suffix.lower() != ".gz":
        return data
    import gzip

    return gzip.compress(data, compresslevel=6, mtime=0)
