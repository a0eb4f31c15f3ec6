"""Runs unwind-audit's command line in this process. The scores see nothing but its JSON."""

import contextlib
import io
import json
import sys
from collections import defaultdict

from unwind_audit.auditor.cli import entry


def run(*arguments):
    """The exit status and the output."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = entry.run([str(argument) for argument in arguments])
    if status not in (0, 1, 3):
        sys.exit(f"exit {status} from {arguments}: {err.buffer.getvalue().decode()}")
    return status, out.buffer.getvalue().decode()


def result(*args):
    status, text = run(*args, "--format", "json")
    return status, defaultdict(list, json.loads(text) if text.strip() else {})
