"""Holds the rule for outputs: which files a command may write, and what it may replace.

1. No output replaces one of the command's inputs, or a recording.
2. A file that the user did not name on the command line, such as the default report or a chart beside a
   proposal, is never written through a link, and replaces only a file that unwind-audit wrote.
3. A corpus replaces nothing. An earlier recording in its place is renamed (`replacing_recording`).

Inputs and named outputs are read from the parameters of the running command, so no command can forget one.
"""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import click
from click.core import ParameterSource

from unwind_audit.auditor.system.files import check_writable, is_same_file, replacing
from unwind_audit.errors import OutputError, UsageError

_OUTPUT_OPTIONS = frozenset({"-o", "--html-dir", "--bugs"})
_RECORDING_MAGICS = (b"PERFILE2", b"2ELIFREP", b"\x89UAC")
_NAME_ANOTHER = "name another file with -o"
_NAME_IT = "move it away, or name the output with -o"
_END_BYTES = 8 << 10
# Every format shows one of these in its first or last bytes, as it has in every release.
_SIGNATURE = re.compile(
    rb"""\A<!DOCTYPE\ html>.*(\ unwind-audit</title>|name="generator"\ content="unwind-audit)
    | \A(<\?xml[^>]*>\s*)?<(svg\ class="chart[\ "]|testsuites\ name="unwind-audit")
    | \A\{\s*"schema_version":\ ?\d+,\s*"passed":
    | \A\{"\$schema":\ ?"[^"]*sarif[^"]*",\ "version":\ "2.1.0",\ "runs":\ \[\{"results":
    | \Arecord,source,package,
    | \A(PASSED|FAILED|INCOMPLETE)\b
    | \A-\ name:\ "/"\n\ \ result:\ \w+\n\ \ note:
    | \bwith\ unwind-audit\ \d\S*\ on\ [\d-]{10}\.\s*(\Z|(==|\#\#)\ Release\ Notes\b)""",
    re.VERBOSE | re.DOTALL,
)


def check(path: Path) -> None:
    """Raises what `writing` would, so that a long run does not end in that error."""
    _check_rule(path)
    check_writable(path)


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path` if the rule allows it and the block succeeds."""
    _check_rule(path)
    with replacing(path) as file:
        yield file


def check_recording(path: Path) -> None:
    """Raises unless `replacing_recording` may write a corpus or perf.data there."""
    _check_rule(path, is_recording=True)
    check_writable(path)


def is_ours(path: Path) -> bool:
    """Returns whether `path` is a regular file in one of the formats that unwind-audit writes."""
    import gzip

    with suppress(OSError, EOFError):
        if stat.S_ISREG((status := path.lstat()).st_mode):
            with open(path, "rb") as file:
                if path.suffix.lower() == ".gz":
                    return bool(_SIGNATURE.search(gzip.GzipFile(fileobj=file).read(_END_BYTES)))
                start = file.read(_END_BYTES)
                file.seek(max(len(start), status.st_size - _END_BYTES))
                return bool(_SIGNATURE.search(start + file.read(_END_BYTES)))
    return False


def _check_rule(path: Path, is_recording: bool = False) -> None:
    named, inputs = _parameters()
    if os.path.isfile(path) and any(is_same_file(path, each) for each in inputs):
        raise UsageError(f"the output {path} is also an input of this command", _NAME_ANOTHER)
    if path not in named and os.path.islink(path):
        raise OutputError(f"cannot write {path}: it is a link, and you did not name it", _NAME_IT)
    if path not in named and os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        raise OutputError(f"cannot write {path}: it is a pipe or device, and you did not name it", _NAME_IT)
    if not (start := _start_of(path)):
        return
    if start.startswith(_RECORDING_MAGICS) != is_recording:
        what = "a file that is no recording" if is_recording else "a recording"
        raise UsageError(f"the output {path} would replace {what}", _NAME_ANOTHER)
    if not (is_recording or path in named or is_ours(path)):
        raise OutputError(f"cannot write {path}: it exists, and unwind-audit did not write it", _NAME_IT)


def _parameters() -> tuple[set[Path], list[str | Path]]:
    """Returns the outputs that the command line names, and every other value that may be a file's name."""
    context = click.get_current_context()
    named: set[Path] = set()
    inputs: list[str | Path] = []
    for parameter in context.command.params:
        name = parameter.name or ""
        given = context.params.get(name)
        values = [v for v in (given if isinstance(given, tuple) else [given]) if isinstance(v, str | Path)]
        if _OUTPUT_OPTIONS.isdisjoint(parameter.opts):
            inputs += values if name != "baseline" else []  # `why_baseline_stays` decides on that one.
        elif context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            named.update(map(Path, values))
    return named, inputs


def _start_of(path: Path) -> bytes:
    """Returns the first bytes of a regular file, and nothing for any other."""
    if not os.path.isfile(path):
        return b""
    try:
        with open(path, "rb") as file:
            return file.read(8)
    except OSError:
        return b"?"
