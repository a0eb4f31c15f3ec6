"""What a rebuild would change. A sample is repaired only when all of its blockers are rebuilt."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

MAX_STEPS = 30
_MAX_CANDIDATES = 200  # Sets of blockers tried at each step, the most frequent first.


@dataclass(frozen=True, slots=True)
class Rebuild:
    rebuild: tuple[str, ...]
    sound_low: int
    sound_high: int


@dataclass(frozen=True, slots=True)
class Repairs:
    """Unsound samples that nothing but missing flags is known to spoil, by their set of blockers."""

    sound: int  # Samples that are sound already.
    certain: Mapping[frozenset[str], int]
    doubtful: Mapping[frozenset[str], int]  # Something unseen, or a quirk, may still spoil these.

    def estimate(self, rebuild: Iterable[str]) -> Rebuild:
        names = tuple(dict.fromkeys(rebuild))
        rebuilt = frozenset(names)
        low = self.sound + _repaired(self.certain, rebuilt)
        return Rebuild(names, low, low + _repaired(self.doubtful, rebuilt))

    def ceiling(self) -> Rebuild:
        return self.estimate(sorted(frozenset().union(*self.certain, *self.doubtful)))

    def plan(self) -> list[Rebuild]:
        waiting = Counter({blockers: 2 * samples for blockers, samples in self.certain.items()})
        waiting.update(self.doubtful)  # At half the weight.
        return [self.estimate(rebuild) for rebuild in rebuild_order(waiting)]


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
