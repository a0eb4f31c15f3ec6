"""Adds up every call path's frames: how many paths are sound, who is to blame, and what to rebuild."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

from unwind_audit.unwind.blame.figures import Repairs, rebuild_order
from unwind_audit.unwind.blame.outcome import Obstacle
from unwind_audit.unwind.projection.frame_effects import (
    SOUND,
    Doubt,
    FrameEffect,
    Loss,
    MatchedBinary,
    effect_among,
)
from unwind_audit.unwind.projection.paths import NO_MODULE, CallPath, CallPaths, Role

_WORTHWHILE = 0.01  # Less than this, from all rebuilds together, is within the sampling error.
_EQUAL_WEIGHT = 1_000_000  # What each forecast weighs in a joint plan.


class Forecast:
    """Projects call paths onto a build.

    `builds` holds, for each recorded module, the audited binaries that may have its code.
    """

    def __init__(self, paths: CallPaths, builds: Sequence[Sequence[MatchedBinary]]) -> None:
        self.paths = paths
        self._builds = builds
        self.effect = cache(self._effect)
        self.blamed: Counter[frozenset[str]] = Counter()  # All of these are weights.
        self.culprits: Counter[tuple[str, int]] = Counter()  # By source package and frame.
        self.uncertain: Counter[Obstacle | Doubt] = Counter()
        self.unsound: Counter[Obstacle] = Counter()
        self._repairs = Repairs()
        for path, weight in paths.weights.items():
            self._add(path, weight)

    def sound(self, rebuilt: Iterable[str] = ()) -> tuple[int, int]:
        """Returns the fewest and the most sound samples."""
        _, low, high = self._repairs.estimate(rebuilt)
        return self.paths.in_samples(low), self.paths.in_samples(high)

    def gains(self) -> Counter[frozenset[str]]:
        """Returns what each set of rebuilds adds to the two ends of the range.

        It is empty if no rebuild is worth it.
        """
        gains = self._repairs.gains()
        return gains if gains.total() >= _WORTHWHILE * self.paths.total else Counter()

    def kernel_chain(self, path: CallPath) -> list[int]:
        """Returns the positions in the path of the frames that the kernel would report.

        Only sure losses are left out.
        """
        seen = [0] if path.frames else []
        for position, frame in enumerate(path.frames[:-1]):
            loss = self.effect(frame, position == 0).loss
            if loss is Loss.REST:
                break
            if loss is Loss.NOTHING:
                seen.append(position + 1)
        return seen

    def _effect(self, number: int, sampled: bool) -> FrameEffect:
        frame = self.paths.frames[number]
        if frame.module == NO_MODULE:  # Generated code or the vDSO: the path says what that does.
            return SOUND
        return effect_among(self._builds[frame.module], frame, sampled)

    def _add(self, path: CallPath, weight: int) -> None:
        obstacle = path.obstacle
        doubt: Obstacle | Doubt | None = None
        blockers: set[str] = set()
        suspects: set[str] = set()
        culprits: set[tuple[str, int]] = set()
        # The outermost frame's own record leads only to start-up frames.
        for position, frame in enumerate(path.frames[:-1] if path.whole else path.frames):
            effect = self.effect(frame, position == 0)
            if effect is SOUND:
                continue
            suspects |= effect.suspects
            if position + 1 == len(path.frames) and self.paths.frames[frame].role is Role.UNKNOWN:
                continue  # Without its name, it may be `main`.
            blockers |= effect.blockers
            culprits.update((source, frame) for source in effect.blockers)
            obstacle = obstacle or effect.obstacle
            doubt = doubt or effect.doubt
        doubt = doubt or path.doubt
        self.culprits.update(dict.fromkeys(culprits, weight))
        if blockers:
            self.blamed[frozenset(blockers)] += weight
        if obstacle:
            self.unsound[obstacle] += weight
            return
        self._repairs.possible[frozenset(blockers)] += weight
        if not doubt:
            self._repairs.sure[frozenset(suspects)] += weight
        if not blockers and (doubt or suspects):
            self.uncertain[doubt or Doubt.UNNAMED] += weight


def joint_order(forecasts: Iterable[Forecast]) -> list[tuple[str, ...]]:
    """Returns the steps of a plan in which each forecast counts the same, however many samples it has."""
    gains: Counter[frozenset[str]] = Counter()
    for forecast in forecasts:
        for needed, weight in forecast.gains().items():
            gains[needed] += -(-weight * _EQUAL_WEIGHT // forecast.paths.total)
    return rebuild_order(gains)
