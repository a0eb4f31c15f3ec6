"""Says how far a share of samples may lie from the share of time that it stands for."""

from math import ceil, floor, sqrt

_Z = 1.96  # 95% of a normal distribution lies within so many standard deviations.


def with_sampling_error(low: int, high: int, samples: int) -> tuple[int, int]:
    """Widens a range of counts out of `samples` to the outer ends of their 95% Wilson score intervals."""
    if samples <= 0:
        return low, high
    return max(floor(_wilson(low, samples, -1)), 0), min(ceil(_wilson(high, samples, 1)), samples)


def _wilson(count: int, samples: int, side: int) -> float:
    count = min(max(count, 0), samples)
    spread = _Z * sqrt(count * (samples - count) / samples + _Z**2 / 4)
    return round(samples * (count + _Z**2 / 2 + side * spread) / (samples + _Z**2), 6)
