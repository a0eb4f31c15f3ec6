"""Defines the output options that commands share, and writes what they ask for."""

import functools
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

import click

from unwind_audit.auditor.cli import destinations
from unwind_audit.auditor.cli.entry import complain, warn
from unwind_audit.auditor.cli.status import Status
from unwind_audit.auditor.cli.terminal import new_screen, show, verbosity_options
from unwind_audit.auditor.system.files import is_same_file
from unwind_audit.errors import Error, OutputError
from unwind_audit.frozen import frozen
from unwind_audit.reports.formats import FORMATS, SUFFIXES, pieces, pieces_with_charts
from unwind_audit.reports.model.result import Result
from unwind_audit.reports.terminal import summary
from unwind_audit.reports.terminal.screen import Screen
from unwind_audit.text import path_name

Command = Callable[..., Status]
Text = str | Iterable[str]  # Whole, or in pieces.
Renderer = Callable[[str, str], tuple[Text, dict[str, str]]]  # As `pieces_with_charts`, less the result.

DEFAULT_REPORT = "unwind-audit.html"


@frozen
class Output:
    format: str | None = None  # For standard output.
    files: tuple[Path, ...] = ()
    html_dir: Path | None = None

    def check(self) -> None:
        """Raises now for an output that cannot be written, and not at the end of a long run."""
        for path in (*self.files, *([self.html_dir / "index.html"] if self.html_dir else [])):
            destinations.check(path)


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

        return format_option(files_option(verbosity_options(checked)))

    return decorate


def emit(result: Result, output: Output, default_report: str | None = DEFAULT_REPORT) -> Status:
    """Writes and prints what was asked for. `default_report` is written if nothing was."""
    for warning in result.gate.warnings:
        warn(warning)
    writer = Writer(may_replace=result.complete or bool(result.packages or result.recordings))
    renderer = functools.partial(pieces_with_charts, result)
    if default_report and output == Output():
        writer.write_unasked(Path(default_report), renderer)
    writer.write_files((path for path in output.files if not _is_kept_baseline(path, result)), renderer)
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


def _is_kept_baseline(path: Path, result: Result) -> bool:
    baseline = result.gate.baseline
    if not baseline or not (is_same_file(path, baseline) or path_name(str(path)) == baseline):
        return False
    from unwind_audit.auditor.audit.gate.baseline_update import why_baseline_stays

    if reason := path.is_file() and why_baseline_stays(result, str(path)):
        warn(f"{path} is the baseline of this run, and is left as it was: {reason}")
    return bool(reason)


class Writer:
    """Writes a command's files under the rule of `destinations`. One failure does not lose the others."""

    def __init__(self, may_replace: bool = True) -> None:
        """Starts with nothing written. `may_replace` is false for a run that could read nothing."""
        self._may_replace = may_replace
        self.written: list[str] = []
        self.failed = False

    def write(self, path: Path, text: Text) -> None:
        self._attempt(path, [(path, text)])

    def write_files(self, paths: Iterable[Path], renderer: Renderer) -> None:
        """Writes each file in the format of its suffix, with the charts that it expects beside it."""
        for path in paths:
            self._attempt(path, _rendered(path, renderer))

    def write_unasked(self, path: Path, renderer: Renderer) -> None:
        """Writes a report that nobody asked for. If that fails, the command still succeeds."""
        if self._may_replace:
            try:
                self._write(path, _rendered(path, renderer))
            except Error as error:
                warn(error.message)

    def write_folder(
        self, folder: Path, files: Iterable[tuple[str, Text]], stale: str, main: str = ""
    ) -> None:
        """Writes these files, by name, and removes our earlier ones that match the glob `stale`."""
        self._attempt(folder / main, _in_folder(folder, files, stale))

    def write_site(self, result: Result, folder: Path) -> None:
        from unwind_audit.reports.html.report import render_site

        self.write_folder(folder, render_site(result), "packages-[0-9]*.html", "index.html")

    def show(self, screen: Screen) -> None:
        """Prints the screen, and what was written."""
        if self.written:
            screen.gap()
            screen.row("wrote", ", ".join(self.written))
        show(screen)

    def _attempt(self, main: Path, files: Iterable[tuple[Path, Text]]) -> None:
        if not self._may_replace and (os.path.isfile(main) or os.path.isdir(main)):
            warn(f"{main} is left as it was, because this run could read nothing")
            return
        try:
            self._write(main, files)
        except OutputError as error:
            complain(error.message, error.hint)
            self.failed = True

    def _write(self, main: Path, files: Iterable[tuple[Path, Text]]) -> None:
        for path, text in files:
            with destinations.writing(path) as file, _compressed(file, path) as stream:
                stream.writelines(_encoded(text))
        self.written.append(path_name(str(main)))


def _rendered(path: Path, renderer: Renderer) -> Iterator[tuple[Path, Text]]:
    suffix = _suffix(path)
    text, charts = renderer(SUFFIXES[suffix], path_name(path.name[: -len(suffix)]))
    yield path, text
    yield from ((path.with_name(name), chart) for name, chart in charts.items())


def _in_folder(folder: Path, files: Iterable[tuple[str, Text]], stale: str) -> Iterator[tuple[Path, Text]]:
    names = set()
    for name, text in files:
        if "/" in name or "\0" in name:
            raise OutputError(f"cannot write {name!r} in {folder}: it is not the name of a file")
        names.add(name)
        yield folder / name, text
    for path in folder.glob(stale):  # They would show old verdicts.
        if path.name not in names and destinations.is_ours(path):
            with suppress(OSError):
                path.unlink()


def print_document(text: Text) -> None:
    """Prints a document in UTF-8 whatever the locale, as it would be in a file."""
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
