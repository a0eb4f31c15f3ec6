"""Runs the command line as `python -m unwind_audit`."""

from unwind_audit.auditor.cli import main

if __name__ == "__main__":
    main()
