"""Prepares the standard streams, which may be closed, full or a broken pipe."""

import os
import sys


def prepare() -> None:
    """Gives a closed stream a stand-in, or the next file that we open would take its place.

    That of standard output refuses to be written, so that a lost document is noticed.
    """
    for name, flags, mode in (
        ("stdin", os.O_RDONLY, "r"),
        ("stdout", os.O_RDONLY, "w"),
        ("stderr", os.O_WRONLY, "w"),
    ):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, flags)  # The lowest free one.
            os.set_inheritable(descriptor, True)
            setattr(sys, name, open(descriptor, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")


def release() -> None:
    """Flushes the streams, so that Python's own flush at exit cannot fail and change the exit status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
