"""Holds what `--verify-cfi` found in a binary."""

from unwind_audit.frozen import frozen


@frozen
class WrongCfi:
    """Names a function whose CFI is wrong for more than a few instructions."""

    label: str  # Its name, or else its address.
    source: str  # The source file, or the member of a static archive.
    summary: str  # The instruction and the row that disagree. Only the first few functions have one.


@frozen
class CfiFacts:
    verifiable: bool = True  # We follow the code of its architecture.
    fdes: int = 0
    followed: int = 0  # Of those, the ones whose instructions and rows could all be read.
    brief: int = 0  # The ones that are wrong only for a few instructions.
    wrong_count: int = 0
    wrong: tuple[WrongCfi, ...] = ()  # A capped list.
