"""The output options that commands share, and the writing of what they ask for."""

import functools
import io
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import click

from unwind_audit.auditor.cli.entry import complain, warn
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.system.files import check_writable, is_same_file, replacing
from unwind_audit.errors import OutputError
from unwind_audit.reports.formats import FORMATS, SUFFIXES, pieces, pieces_with_charts
from unwind_audit.reports.model.result import Result
from unwind_audit.reports.terminal import summary
from unwind_audit.reports.terminal.screen import DEFAULT_WIDTH, Screen
from unwind_audit.text import path_name

Command = Callable[..., Status]
Text = str | Iterable[str]  # Whole, or in pieces.
Renderer = Callable[[str, str], tuple[Text, dict[str, str]]]  # As `pieces_with_charts`, less the result.

DEFAULT_REPORT = "unwind-audit.html"


@dataclass(frozen=True, slots=True)
class Output:
    format: str | None = None  # For standard output.
    files: tuple[Path, ...] = ()
    html_dir: Path | None = None

    def or_default(self, report: str | None = DEFAULT_REPORT) -> "Output":
        return Output(files=(Path(report),)) if report and self == Output() else self

    def check(self) -> None:
        """Raises `OutputError` now, and not at the end of a long run."""
        for path in (*self.files, *([self.html_dir / "index.html"] if self.html_dir else [])):
            check_writable(path)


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

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def checked(*args: Any, **kwargs: Any) -> Status:
            if "options" in kwargs:  # It reads packages, which can take hours.
                Output(files=kwargs["files"], html_dir=kwargs.get("html_dir")).check()
            return command(*args, **kwargs)

        return format_option(files_option(checked))

    return decorate


def emit(result: Result, output: Output, default_report: str | None = DEFAULT_REPORT) -> Status:
    """Writes and prints what was asked for. `default_report` is written if nothing was."""
    output = output.or_default(default_report)
    for warning in result.gate.warnings:
        warn(warning)
    # If a failing run replaced its baseline, the same run would pass the next time.
    may_be_baseline = result.passed and not result.shard
    writer = Writer(baselines=[result.gate.baseline] if result.gate.baseline and not may_be_baseline else [])
    writer.write_files(output.files, functools.partial(pieces_with_charts, result))
    if output.html_dir:
        writer.write_site(result, output.html_dir)
    if output.format in (None, "text"):
        screen = new_screen()
        summary.draw(screen, result)
        writer.show(screen)
    elif output.format:
        print_document(pieces(result, output.format))
    if writer.failed or not result.complete:
        return Status.INCOMPLETE
    return Status.PASSED if result.passed else Status.FAILED


class Writer:
    """Writes each output on its own, so that one failure does not lose the others."""

    def __init__(self, baselines: Sequence[str] = ()) -> None:
        """No output takes the place of one of the `baselines`."""
        self._baselines = baselines
        self.written: list[str] = []
        self.failed = False

    def write_files(self, paths: Iterable[Path], renderer: Renderer) -> None:
        for path in paths:
            if any(is_same_file(path, kept) or path_name(str(path)) == kept for kept in self._baselines):
                warn(f"{path} is the baseline of this run, and is left as it was")
                continue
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

    def _write(self, files: Iterable[tuple[Path, Text]], main: Path) -> None:
        try:
            for path, text in files:
                with replacing(path) as file, _compressed(file, path) as stream:
                    stream.writelines(_encoded(text))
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


def print_document(text: Text) -> None:
    """In UTF-8 whatever the locale, as the same document would be in a file."""
    sys.stdout.flush()
    sys.stdout.buffer.writelines(_encoded(text))


def _suffix(path: Path) -> str:
    return next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), "")


def _encoded(text: Text) -> Iterator[bytes]:
    return (
        piece.encode("utf-8", "backslashreplace") for piece in ([text] if isinstance(text, str) else text)
    )


def _compressed(file: IO[bytes], path: Path) -> AbstractContextManager[IO[bytes]]:
    if path.suffix.lower() != ".gz":
        return nullcontext(file)
    import gzip

    return io.BufferedWriter(gzip.GzipFile("", "wb", 6, file, mtime=0), 1 << 17)
