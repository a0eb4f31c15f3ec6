"""Defines the command line, with a file for each command. No other code prints or exits."""

from unwind_audit.auditor.cli.entry import main

__all__ = ["main"]
