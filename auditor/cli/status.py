"""Defines the exit statuses, which are the same for every command and format."""

from enum import IntEnum


class Status(IntEnum):
    PASSED = 0
    FAILED = 1
    USAGE = 2
    INCOMPLETE = 3
    BUG = 70
    INTERRUPTED = 130
