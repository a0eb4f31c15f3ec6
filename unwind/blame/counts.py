"""Numbers a recording's functions and adds up its judgements, in bounded memory."""

# Hot: compiled by mypyc.

from collections import Counter
from struct import Struct
from typing import Final

from unwind_audit.unwind.blame.figures import Figures
from unwind_audit.unwind.blame.judgement import SampleJudgement
from unwind_audit.unwind.blame.outcome import Obstacle, Outcome
from unwind_audit.unwind.perf.sample import DEFAULT_DUMP
from unwind_audit.unwind.walks.sites import Site

FrameKey = tuple[object, ...]
_INTEGER: Final = Struct("i")


class FrameNumbers:
    """Numbers functions. Each locator needs its own, since the numbers are kept in its sites."""

    def __init__(self) -> None:
        self.sites: list[Site] = []  # One of each number.
        self._numbers: dict[FrameKey, int] = {}
        self._addresses: dict[tuple[int, int], Site] = {}

    def number(self, site: Site) -> int:
        if site.frame_number < 0:
            site.frame_number = self._numbers.setdefault(frame_key(site), len(self.sites))
            if site.frame_number == len(self.sites):
                self.sites.append(site)
            site.packed_frame_number = packed(site.frame_number)
        return site.frame_number

    def packed(self, site: Site) -> bytes:
        if site.frame_number < 0:
            self.number(site)
        return site.packed_frame_number

    def same_address(self, site: Site | None) -> Site | None:
        """Returns the one site that stands for this address of this function, in every process."""
        return None if site is None else self._addresses.setdefault((self.number(site), site.vaddr), site)


def packed(number: int) -> bytes:
    """Returns the number as an item of `array("i")`."""
    return _INTEGER.pack(number)


def frame_key(site: Site) -> FrameKey:
    """Returns a key that is equal for the sites of one function, in whichever process they were met."""
    mapping, function = site.mapping, site.function
    if mapping is None:
        return ()
    start = -1 if function is None else function.start
    kind = (site.is_stub, site.is_signal_trampoline, site.module is None, site.runtime)
    return (mapping.path, mapping.build_id, start, site.name, kind)


SiteFigures = Figures[Site, tuple[Obstacle, Site | None]]
_SAMPLE_BITS: Final = 36
_MAX_GROUPS: Final = 4096
_NOBODY: Final[frozenset[str]] = frozenset()


class _Total:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.source = "" if site.module is None else site.module.identity.source
        self.samples = 0
        self.weight = 0
        self.last_sample = 0


class _FunctionTotals:
    """Sums samples by function. A stack can have dozens of them, so this is most of the counting."""

    def __init__(self, frames: FrameNumbers) -> None:
        self._frames = frames
        self._totals: list[_Total] = []  # By frame number.
        self._sample = 0

    def add(self, sites: list[Site], period: int) -> frozenset[str]:
        """Counts each function once, however often it recurs, and returns their source packages."""
        if not sites:
            return _NOBODY
        self._sample += 1
        sources: set[str] = set()
        previous = ""
        for site in sites:
            number = self._frames.number(site)
            while len(self._totals) <= number:
                self._totals.append(_Total(self._frames.sites[len(self._totals)]))
            total = self._totals[number]
            if total.last_sample != self._sample:
                total.last_sample = self._sample
                total.samples += 1
                total.weight += period
                if total.source is not previous and total.source:
                    previous = total.source
                    sources.add(previous)
        return frozenset(sources)

    def amounts(self) -> Counter[Site]:
        return Counter({t.site: t.weight << _SAMPLE_BITS | t.samples for t in self._totals if t.samples})


class _Group:
    """Counts the samples whose judgements add to the same figures. `judgement` is the first of them."""

    def __init__(self, judgement: SampleJudgement, blamed: frozenset[str], suspected: frozenset[str]) -> None:
        self.judgement = judgement
        self.blamed = blamed  # Source packages, as are the suspected.
        self.suspected = suspected
        self.samples = 0
        self.weight = 0


def _group_key(judgement: SampleJudgement, blamed: frozenset[str], suspected: frozenset[str]) -> object:
    """Returns all of a judgement that `JudgementCounts._add_group` reads."""
    return (
        judgement.outcome,
        judgement.dump_used >= 0,
        judgement.dump_used <= DEFAULT_DUMP,
        judgement.cut,
        judgement.cut_site,
        judgement.obstacle,
        judgement.obstacle_site,
        judgement.doubt,
        judgement.inexact_because,
        judgement.inferred,
        judgement.has_false_frame,
        judgement.is_open,
        judgement.prologue_risk,
        blamed if judgement.blockers else None,
        suspected if judgement.suspects else None,
    )


class JudgementCounts:
    """Adds up judgements. It groups those that are alike first, since a recording has few that differ.

    Each amount holds two sums, so that one addition serves both: the periods, above the samples.
    """

    def __init__(self, frames: FrameNumbers) -> None:
        self._frames = frames
        self._figures: SiteFigures = Figures()
        self._groups: dict[object, _Group] = {}
        self._culprits = _FunctionTotals(frames)
        self._suspects = _FunctionTotals(frames)
        self._parentless = _FunctionTotals(frames)

    def figures(self) -> tuple[SiteFigures, SiteFigures]:
        """Returns the figures in samples, and in sums of periods."""
        self._add_groups()
        both = self._figures
        both.culprits, both.suspects = self._culprits.amounts(), self._suspects.amounts()
        both.parentless = self._parentless.amounts()
        return both.mapped(_samples_in), both.mapped(_periods_in)

    def add(self, judgement: SampleJudgement, period: int) -> None:
        blamed = suspected = _NOBODY
        if not judgement.is_sound:
            suspected = self._suspects.add(judgement.suspects, period)
            blamed = self._culprits.add(judgement.blockers, period)
        elif judgement.parentless is not None:
            self._parentless.add([judgement.parentless], period)
        key = _group_key(judgement, blamed, suspected)
        group = self._groups.get(key)
        if group is None:
            if len(self._groups) >= _MAX_GROUPS:
                self._add_groups()
            group = self._groups[key] = _Group(judgement, blamed, suspected)
        group.samples += 1
        group.weight += period

    def _add_groups(self) -> None:
        for group in self._groups.values():
            self._add_group(group, group.weight << _SAMPLE_BITS | group.samples)
        self._groups.clear()

    def _add_group(self, group: _Group, amount: int) -> None:
        figures, judgement = self._figures, group.judgement
        figures.total += amount
        figures.outcomes[judgement.outcome] += amount
        if judgement.dump_used >= 0:
            figures.whole += amount
            if judgement.dump_used <= DEFAULT_DUMP:
                figures.whole_in_default_dump += amount
        if judgement.cut is not None:
            place = (judgement.cut, self._frames.same_address(judgement.cut_site))
            figures.cuts[place] += amount
            if judgement.is_sound:
                figures.sound_cuts[place] += amount
        if not judgement.is_sound:
            self._add_unsound(group, amount)
            return
        if judgement.inferred:
            figures.inferred += amount
        if judgement.has_false_frame:
            figures.false_frames += amount
        if judgement.outcome is Outcome.NEAR and judgement.inexact_because is not None:
            figures.inexact[judgement.inexact_because] += amount

    def _add_unsound(self, group: _Group, amount: int) -> None:
        figures, judgement, sources = self._figures, group.judgement, group.blamed
        obstacle = judgement.obstacle
        cause = judgement.doubt if obstacle is None else obstacle
        if cause is not None:
            figures.unsound[cause] += amount
        if obstacle is not None:
            figures.obstacles[obstacle, self._frames.same_address(judgement.obstacle_site)] += amount
            if judgement.outcome is Outcome.INCONCLUSIVE:
                figures.inconclusive[obstacle] += amount
        if judgement.suspects:
            figures.suspected[group.suspected] += amount
        if judgement.blockers:
            figures.blamed[sources] += amount
        if judgement.is_open:
            figures.doubtful[_NOBODY] += amount
        elif sources and cause is None:
            figures.certain[sources] += amount
            if judgement.prologue_risk:
                figures.prologue_risk[sources] += amount * judgement.prologue_risk
        elif sources and obstacle is None:
            figures.doubtful[sources] += amount


def _samples_in(amount: int) -> int:
    return amount & (1 << _SAMPLE_BITS) - 1


def _periods_in(amount: int) -> int:
    return amount >> _SAMPLE_BITS
