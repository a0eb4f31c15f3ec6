"""Defines every error that we raise on purpose. Anything else that escapes is a bug of ours."""


class Error(Exception):
    """Something is wrong outside unwind-audit. `hint` says what to do about it, where we know."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)  # Both in `args`, so that the error survives pickling.
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return self.message


class UsageError(Error):
    """An option, or a policy, waiver or settings file, is wrong. The exit status is 2."""


class UnreadableInput(Error):
    """An input cannot be opened, downloaded or read to its end. Exit status 3."""


class MalformedInput(UnreadableInput):
    """The bytes are not what their format requires."""


class LimitExceeded(MalformedInput):
    """The input is beyond one of the limits in docs/limits.md."""


class BadCopy(UnreadableInput):
    """What a server sent was not the file. Opening it again tries another copy."""


class OutputError(Error):
    """A report or corpus cannot be written. Exit status 3."""
