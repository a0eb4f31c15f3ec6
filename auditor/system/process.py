"""Settings for processes that are ours alone: the command and its workers, but never a caller of the API."""

import gc


def collect_seldom() -> None:
    """A scan makes many objects and few cycles. At Python's default rate, looking for them costs a tenth."""
    gc.set_threshold(200_000, 5, 5)


def skip_last_collection() -> None:
    """Python would otherwise search every object for cycles on its way out."""
    gc.freeze()
