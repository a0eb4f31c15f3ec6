"""Holds what every format says about the forecast of the flag's cost."""

from collections.abc import Sequence
from math import ceil, floor

from unwind_audit.reports.model.cost import CostForecast
from unwind_audit.reports.model.recording import Recording

HOW_FORECAST = (
    "The flag adds two instructions to each stack frame on s390x, so its cost is forecast from how often the "
    "builds without it make frames. The range is the sampling error."
)
NOT_TIME = "Instructions are not time: an emulated guest has no caches and no pipeline."


def forecast_range(forecast: CostForecast) -> str:
    """Returns a range such as `+2.4% to +2.9%`, rounded outwards."""
    return _range(forecast.low, forecast.high)


def overall_forecast(measured: Sequence[Recording]) -> str:
    """Returns the forecast across workloads as a sentence, or nothing if none has one."""
    found = [(each.workload, each.cost_forecast) for each in measured if each.cost_forecast]
    if not found:
        return ""
    name, worst = max(found, key=lambda pair: pair[1].high)
    if len(found) == 1:
        return f"The flag is forecast to change the instructions of {name} by {forecast_range(worst)}."
    low, high = mean_change([each.low for _, each in found]), mean_change([each.high for _, each in found])
    return (
        f"The flag is forecast to change the number of instructions executed by {_range(low, high)} "
        f"(geometric mean of {len(found):,} workloads); the worst case is {name}, at {forecast_range(worst)}."
    )


def mean_change(percents: Sequence[float]) -> float:
    """Returns the geometric mean of changes that are given in percent."""
    from statistics import geometric_mean  # Slow to import, and only guests give forecasts.

    return 100 * (geometric_mean([max(1 + each / 100, 1e-12) for each in percents]) - 1)


def _range(low: float, high: float) -> str:
    ends = floor(round(10 * low, 6)) / 10, ceil(round(10 * high, 6)) / 10
    return " to ".join(dict.fromkeys(f"{each:+.1f}%" for each in ends))
