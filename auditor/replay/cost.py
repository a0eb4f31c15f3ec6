"""Forecasts what the flag would cost a workload, from a guest's samples of the build without it.

A guest samples by instruction, so the share of samples on the instruction that makes a frame is the rate at
which frames are made. Where the flag adds a fixed number of instructions to each frame, that gives its cost.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from math import ceil, floor

from unwind_audit.auditor.replay.modules import ModuleFinder
from unwind_audit.auditor.replay.options import ReplayOptions
from unwind_audit.reports.model.cost import CostForecast, FrameSamples
from unwind_audit.sampling import with_sampling_error
from unwind_audit.unwind.verdicts.function import Origin, Verdict
from unwind_audit.unwind.walks.sites import Site


def forecast_cost(
    locations: Iterable[str], finder: ModuleFinder, instructions_per_frame: float
) -> CostForecast | None:
    """Returns the cost of the flag on all the code that the recordings sampled, or None without samples."""
    samples, certain, doubtful = 0, Counter[str](), Counter[str]()
    for location in locations:
        with finder.open(location, ReplayOptions()) as recording:
            locator = recording.locator()
            for sample in recording.samples():
                samples += 1
                site = None if sample.in_kernel else locator.site(sample, sample.ip, True)
                if site and site.module and site.module.makes_frame(site.vaddr) and _may_gain(site):
                    is_certain = site.origin is Origin.COMPILED and site.verdict is not Verdict.UNKNOWN
                    (certain if is_certain else doubtful)[site.module.identity.source] += 1
    if not samples:
        return None
    sources = tuple(
        FrameSamples(source=name, certain=certain[name], doubtful=doubtful[name])
        for name, _ in (certain + doubtful).most_common()
    )
    unit = 100 * instructions_per_frame / samples
    whole = CostForecast(low=0, high=0, samples=samples, percent_per_sample=unit, sources=sources)
    return for_rebuild(whole, [each.source for each in sources])


def for_rebuild(forecast: CostForecast, rebuilt: Collection[str]) -> CostForecast:
    """Returns the forecast for giving the flag to these source packages alone."""
    chosen = [each for each in forecast.sources if each.source in rebuilt]
    least, doubtful = sum(each.certain for each in chosen), sum(each.doubtful for each in chosen)
    low, high = with_sampling_error(least, least + doubtful, forecast.samples)
    hundredths = 100 * forecast.percent_per_sample
    return replace(forecast, low=floor(low * hundredths) / 100, high=ceil(high * hundredths) / 100)


def _may_gain(site: Site) -> bool:
    """Tells whether the flag may make this function store the chain."""
    function = site.function
    if function is None or function.verdict is Verdict.UNKNOWN:
        return not site.is_flagged
    return function.at_fault and site.origin in (Origin.COMPILED, Origin.UNDETERMINED)
