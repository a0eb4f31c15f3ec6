"""The command line: one file per command, and the only code that prints or exits."""

from unwind_audit.auditor.cli.entry import main

__all__ = ["main"]
