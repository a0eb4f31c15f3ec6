"""Defines the figures of a recording, which add up across its parts and give the rebuild plan."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

from unwind_audit.unwind.blame.outcome import Obstacle, Outcome
from unwind_audit.unwind.blame.plan import Repairs

_Code = TypeVar("_Code")
_Place = TypeVar("_Place")
_OtherCode = TypeVar("_OtherCode")
_OtherPlace = TypeVar("_OtherPlace")


class Figures(Generic[_Code, _Place]):
    """Either all amounts count samples, or all are sums of their periods.

    `_Code` stands for a function, and `_Place` for an obstacle at an address. During a pass they are sites.
    After it they are plain data, which a worker can send.
    """

    def __init__(self) -> None:
        self.total = 0
        self.inferred = 0  # Sound, though the reference does not show all of the stack.
        self.false_frames = 0
        self.outcomes: Counter[Outcome] = Counter()
        self.blamed: Counter[frozenset[str]] = Counter()  # By their blockers' source packages.
        self.certain: Counter[frozenset[str]] = Counter()  # Those of them that a rebuild repairs,
        self.doubtful: Counter[frozenset[str]] = Counter()  # or may. Unjudged samples wait for nobody.
        self.inconclusive: Counter[Obstacle] = Counter()
        self.unsound: Counter[Obstacle] = Counter()  # What would or might remain with everything rebuilt.
        self.inexact: Counter[Obstacle] = Counter()
        self.culprits: Counter[_Code] = Counter()
        self.obstacles: Counter[_Place] = Counter()  # Where the kernel's chain met one.
        self.cuts: Counter[_Place] = Counter()  # Where the reference ended early.
        self.sound_cuts: Counter[_Place] = Counter()  # Those of `cuts` whose samples are sound.

    @property
    def sound(self) -> int:
        return self.outcomes[Outcome.EXACT] + self.outcomes[Outcome.NEAR]

    @property
    def repairs(self) -> Repairs:
        return Repairs(self.sound, self.certain, self.doubtful)

    def __add__(self, other: Self) -> Self:
        both = type(self)()
        vars(both).update({name: own + getattr(other, name) for name, own in vars(self).items()})
        return both

    def relabelled(
        self, code: Callable[[_Code], _OtherCode], place: Callable[[_Place], _OtherPlace]
    ) -> "Figures[_OtherCode, _OtherPlace]":
        """Returns the same figures, with functions and places under other keys."""
        new = Figures[_OtherCode, _OtherPlace]()
        labels: dict[str, Callable[[Any], Any]] = {"culprits": code}
        labels |= dict.fromkeys(("obstacles", "cuts", "sound_cuts"), place)
        for name, own in vars(self).items():
            if name in labels:
                for key, amount in own.items():
                    getattr(new, name)[labels[name](key)] += amount
            else:
                setattr(new, name, own)
        return new
