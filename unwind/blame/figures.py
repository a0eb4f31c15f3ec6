"""Defines the figures of a recording, and estimates from them what a rebuild would change."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, NamedTuple, Self, TypeVar

from unwind_audit.unwind.blame.outcome import Obstacle, Outcome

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
    """Returns the steps of a plan. Each step adds the blockers that repair most samples per package rebuilt.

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


_Code = TypeVar("_Code")
_Place = TypeVar("_Place")
_OtherCode = TypeVar("_OtherCode")
_OtherPlace = TypeVar("_OtherPlace")


class Figures(Generic[_Code, _Place]):
    """Holds a recording's figures. Either all amounts count samples, or all are sums of their periods.

    `_Code` stands for a function, and `_Place` for an obstacle at an address. During a pass they are sites.
    After it they are plain data, which a worker can send.
    """

    def __init__(self) -> None:
        self.total = 0
        self.inferred = 0  # Sound, though the reference does not show all of the stack.
        self.false_frames = 0
        self.whole = 0  # The stack dump unwinds to the outermost frame.
        self.whole_in_default_dump = 0
        self.outcomes: Counter[Outcome] = Counter()
        self.blamed: Counter[frozenset[str]] = Counter()  # By their blockers' source packages.
        self.certain: Counter[frozenset[str]] = Counter()  # Those of them that a rebuild repairs,
        self.doubtful: Counter[frozenset[str]] = Counter()  # or may. Unjudged samples wait for nobody.
        self.prologue_risk: Counter[frozenset[str]] = Counter()  # Of the certain ones, in quarters.
        self.suspected: Counter[frozenset[str]] = Counter()  # By the source packages of `suspects`.
        self.inconclusive: Counter[Obstacle] = Counter()
        self.unsound: Counter[Obstacle] = Counter()  # What would or might remain with everything rebuilt.
        self.inexact: Counter[Obstacle] = Counter()
        self.culprits: Counter[_Code] = Counter()
        self.suspects: Counter[_Code] = Counter()  # What may have lost frames unseen.
        self.parentless: Counter[_Code] = Counter()  # Sampled functions whose caller a sound chain lacks.
        self.obstacles: Counter[_Place] = Counter()  # Where the kernel's chain met one.
        self.cuts: Counter[_Place] = Counter()  # Where the reference ended early.
        self.sound_cuts: Counter[_Place] = Counter()  # Those of `cuts` whose samples are sound.

    @property
    def sound(self) -> int:
        return self.outcomes[Outcome.EXACT] + self.outcomes[Outcome.NEAR]

    @property
    def repairs(self) -> Repairs:
        at_risk = self.in_new_prologues
        return Repairs(self.sound, self.certain - at_risk, self.doubtful + at_risk)

    @property
    def in_new_prologues(self) -> Counter[frozenset[str]]:
        """Returns how much of `certain` may fall in the prologues that a rebuild adds, and not be sound
        there.
        """
        return Counter({names: -(-n // 4) for names, n in self.prologue_risk.items()}) & self.certain

    def __add__(self, other: Self) -> Self:
        both = type(self)()
        vars(both).update({name: own + getattr(other, name) for name, own in vars(self).items()})
        return both

    def mapped(self, amount: Callable[[int], int]) -> Self:
        """Returns the figures that this function makes of each amount."""
        new = type(self)()
        for name, own in vars(self).items():
            setattr(
                new,
                name,
                amount(own) if isinstance(own, int) else Counter({k: amount(n) for k, n in own.items()}),
            )
        return new

    def relabelled(
        self, code: Callable[[_Code], _OtherCode], place: Callable[[_Place], _OtherPlace]
    ) -> "Figures[_OtherCode, _OtherPlace]":
        """Returns the same figures, with functions and places under other keys."""
        new: Figures[_OtherCode, _OtherPlace] = Figures()
        labels: dict[str, Callable[[Any], Any]] = dict.fromkeys(("culprits", "suspects", "parentless"), code)
        labels |= dict.fromkeys(("obstacles", "cuts", "sound_cuts"), place)
        for name, own in vars(self).items():
            if name in labels:
                for key, amount in own.items():
                    getattr(new, name)[labels[name](key)] += amount
            else:
                setattr(new, name, own)
        return new
