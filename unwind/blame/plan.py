"""What a rebuild would change. A sample is repaired only when all of its blockers are rebuilt."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

MAX_STEPS = 30
_MAX_CANDIDATES = 200  # Sets of blockers tried at each step, the most frequent first.


class Rebuild(NamedTuple):
    rebuild: tuple[str, ...]
    sound_low: int
    sound_high: int


class Repairs:
    """Holds amounts of samples by the packages that they wait for, and estimates any rebuild from them.

    Samples that are sound already wait for the empty set.
    """

    def __init__(
        self,
        sound: int = 0,
        certain: Mapping[frozenset[str], int] | None = None,
        doubtful: Mapping[frozenset[str], int] | None = None,
    ) -> None:
        """A rebuild of their blockers repairs the `certain` samples, and may repair the `doubtful` ones."""
        self.sure = Counter({frozenset[str](): sound}) + Counter(certain)  # These make the low end.
        self.possible = self.sure + Counter(doubtful)  # These make the high end.

    def estimate(self, rebuild: Iterable[str]) -> Rebuild:
        names = tuple(dict.fromkeys(rebuild))
        return Rebuild(names, *(_repaired(end, frozenset(names)) for end in (self.sure, self.possible)))

    def ceiling(self) -> Rebuild:
        return self.estimate(sorted(frozenset().union(*self.sure, *self.possible)))

    def gains(self) -> Counter[frozenset[str]]:
        """Returns what each set of rebuilds adds to the two ends of the range together."""
        return _without(self.sure + self.possible, frozenset())

    def plan(self) -> list[Rebuild]:
        return [self.estimate(rebuild) for rebuild in rebuild_order(self.gains())]


def rebuild_order(samples: Mapping[frozenset[str], int]) -> list[tuple[str, ...]]:
    """Greedy over sets: each step adds the blockers that repair most samples per package rebuilt.

    Trying whole sets finds the pair of libraries that gains nothing until both are rebuilt.
    """
    waiting = _without(samples, frozenset())
    rebuild: list[str] = []
    steps: list[tuple[str, ...]] = []
    while waiting and len(steps) < MAX_STEPS:
        candidates = sorted(waiting, key=lambda names: (-waiting[names] / len(names), sorted(names)))
        best = max(candidates[:_MAX_CANDIDATES], key=lambda names: _repaired(waiting, names) / len(names))
        rebuild += sorted(best)
        steps.append(tuple(rebuild))
        waiting = _without(waiting, best)
    return steps


def _repaired(samples: Mapping[frozenset[str], int], rebuilt: frozenset[str]) -> int:
    return sum(count for blockers, count in samples.items() if blockers <= rebuilt)


def _without(waiting: Mapping[frozenset[str], int], rebuilt: frozenset[str]) -> Counter[frozenset[str]]:
    left: Counter[frozenset[str]] = Counter()
    for blockers, weight in waiting.items():
        if rest := blockers - rebuilt:
            left[rest] += weight
    return left
