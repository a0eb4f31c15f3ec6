"""Says what a recorded frame would do to the kernel's chain in another build."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, StrEnum
from functools import cached_property
from typing import NamedTuple

from unwind_audit.frozen import frozen
from unwind_audit.unwind.blame.outcome import Obstacle
from unwind_audit.unwind.projection.functions import FunctionGroup, FunctionKind
from unwind_audit.unwind.projection.paths import PathFrame, PathModule, Role
from unwind_audit.unwind.verdicts.chain import Chain
from unwind_audit.unwind.verdicts.function import Origin, Verdict

# With fewer faulty functions than this, a function that cannot be found is taken not to be one of them.
_RARE_PERCENT = 2


class Doubt(StrEnum):
    """Says why the audited build leaves a frame's fate open."""

    ABSENT = "absent"
    UNPROVEN = "unproven"
    UNNAMED = "unnamed"
    UNJUDGED = "unjudged"


DOUBT_TITLES = {
    Doubt.ABSENT: "modules that are not among the inputs",
    Doubt.UNPROVEN: "binaries that may share only a name with the recorded ones",
    Doubt.UNNAMED: "functions that no name ties to one verdict",
    Doubt.UNJUDGED: "code that could not be judged",
}


class Loss(IntEnum):
    NOTHING = 0
    CALLER = 1
    REST = 2


@frozen
class FrameEffect:
    blockers: frozenset[str] = frozenset()  # Source packages without whose rebuild frames are lost.
    suspects: frozenset[str] = frozenset()  # Those for which that may be so, the blockers included.
    obstacle: Obstacle | None = None  # Frames are lost whatever is rebuilt.
    doubt: Obstacle | Doubt | None = None  # They may be.
    loss: Loss = Loss.NOTHING  # What the chain is sure to lack.


SOUND = FrameEffect()
ABSENT = FrameEffect(doubt=Doubt.ABSENT)


def one_of(effects: Iterable[FrameEffect]) -> FrameEffect:
    """Returns the effect where any of these may apply. Only what they all say is certain."""
    found = list(dict.fromkeys(effects))
    if len(found) == 1:
        return found[0]
    obstacles = [effect.obstacle for effect in found]
    return FrameEffect(
        frozenset.intersection(*(effect.blockers for effect in found)),
        frozenset.union(*(effect.suspects for effect in found)),
        obstacles[0] if all(obstacles) else None,
        next((cause for effect in found if (cause := effect.obstacle or effect.doubt)), None),
        min(effect.loss for effect in found),
    )


@dataclass(frozen=True)
class MatchedBinary:
    """Lets an audited binary stand for one recorded module."""

    source: str  # The name to blame.
    chain: Chain
    groups: Sequence[FunctionGroup]
    recorded: PathModule
    recorded_names: frozenset[str]
    proven: bool = True  # It has more in common with the module than a name.
    same_build: bool = False
    needs_flags: bool = True

    @cached_property
    def kinds(self) -> dict[str, list[FunctionKind]]:
        """Returns the kinds of the recorded names that it defines. Static functions can share a name."""
        found: dict[str, list[FunctionKind]] = {}
        for group in self.groups:
            for name in self.recorded_names.intersection(group.names):
                found.setdefault(name, []).append(group.kind)
        return found

    def effect(self, frame: PathFrame, sampled: bool) -> FrameEffect:
        """Returns what the frame would do in this binary.

        `sampled` says that the frame is the innermost one.
        """
        effect = self._effect(frame, sampled)
        return effect if self.proven else replace(effect, doubt=Doubt.UNPROVEN)

    def _effect(self, frame: PathFrame, sampled: bool) -> FrameEffect:
        judged = [kind for kind in self.kinds.get(frame.name, ()) if kind.verdict is not Verdict.UNKNOWN]
        if judged:
            return one_of(self._of_function(kind, frame.role) for kind in judged)
        if frame.role is Role.INERT:
            return SOUND
        if self.chain is Chain.UNKNOWN or frame.name in self.kinds:
            return FrameEffect(doubt=Doubt.UNJUDGED)
        return next(rule for rule in _UNNAMED_RULES if rule.applies(self, frame.role, sampled)).effect(self)

    def _of_function(self, kind: FunctionKind, role: Role) -> FrameEffect:
        by_hand = kind.origin in (Origin.ASSEMBLY, Origin.TOOLCHAIN) or not self.needs_flags
        flagged = self.chain is Chain.ON
        if not kind.at_fault or (role in (Role.INERT, Role.SPARED) and (by_hand or flagged)):
            return SOUND
        loss = Loss.CALLER if kind.verdict is Verdict.SKIPS else Loss.REST
        if by_hand:
            return FrameEffect(obstacle=Obstacle.ASSEMBLY, loss=loss)
        return self.blocks(loss, doubtful=flagged or kind.origin is Origin.UNDETERMINED)

    def is_rare(self, role: Role) -> bool:
        """Returns whether a function in this role is unlikely to be one of the faulty ones."""
        return 100 * self.faults_for(role) < _RARE_PERCENT * self._rest.total()

    def faults_for(self, role: Role) -> int:
        """Counts the faulty functions that a frame without a name could be, given its role."""
        return sum(
            count
            for kind, count in self._rest.items()
            if (kind.takes_register if role is Role.LEAF else kind.at_fault)
        )

    def blocks(self, loss: Loss, doubtful: bool = False) -> FrameEffect:
        source = frozenset([self.source])
        return FrameEffect(source, source, doubt=Obstacle.ASSEMBLY if doubtful else None, loss=loss)

    @cached_property
    def may_block(self) -> FrameEffect:
        """Returns the effect of a frame that may lose others.

        A rebuild settles that only if some of the faults are a compiler's.
        """
        if any(group.kind.at_fault and group.kind.origin is Origin.COMPILED for group in self.groups):
            return FrameEffect(suspects=frozenset([self.source]))
        return FrameEffect(doubt=Obstacle.ASSEMBLY)

    @cached_property
    def _rest(self) -> Counter[FunctionKind]:
        """Counts its own functions that no recorded name has claimed."""
        rest = Counter({g.kind: g.count for g in self.groups if g.kind.origin is not Origin.TOOLCHAIN})
        return rest - Counter(kind for kinds in self.kinds.values() for kind in kinds)

    @cached_property
    def usual_loss(self) -> Loss:
        verdicts: Counter[Verdict] = Counter()
        for group in self.groups:
            verdicts[group.kind.verdict] += group.count
        return Loss.CALLER if verdicts[Verdict.SKIPS] > verdicts[Verdict.BREAKS] else Loss.REST


class _Rule(NamedTuple):
    """Pairs evidence with an effect.

    `applies` takes the binary, the frame's recorded role, and whether the frame was sampled.
    """

    evidence: str
    applies: Callable[[MatchedBinary, Role, bool], bool]
    effect: Callable[[MatchedBinary], FrameEffect]


# For a function that has no name in one of the builds. The first rule that applies decides.
_UNNAMED_RULES = (
    _Rule(
        "The binary has no faulty function left",
        lambda b, role, _: b.chain is not Chain.OFF and not b.faults_for(Role.UNKNOWN),
        lambda _: SOUND,
    ),
    _Rule(
        "It lost frames, and no flag changes it",
        lambda b, role, _: role is Role.ASSEMBLY or (role is Role.SUSPECT and not b.needs_flags),
        lambda b: FrameEffect(obstacle=Obstacle.ASSEMBLY, loss=b.usual_loss),
    ),
    _Rule(
        "It lost frames, and may be assembly",
        lambda b, role, _: role is Role.SUSPECT,
        lambda b: b.blocks(b.usual_loss, doubtful=True),
    ),
    _Rule(
        "It lost frames in this very build",
        lambda b, role, _: b.same_build and role in (Role.LACKS, Role.TAKES),
        lambda b: b.blocks(b.usual_loss),
    ),
    _Rule(
        "It lost none in this very build",
        lambda b, role, _: b.same_build and role is not Role.UNKNOWN,
        lambda _: SOUND,
    ),
    _Rule(
        "It is a leaf, and no leaf takes the frame register, or it was free to take it and did not",
        lambda b, role, _: role is Role.LEAF and (not b.faults_for(role) or b.recorded.chain is Chain.OFF),
        lambda _: SOUND,
    ),
    _Rule(
        "The flag is off, but it is or may be a leaf",
        lambda b, role, top: b.chain is Chain.OFF and (role is Role.LEAF or (role is Role.UNKNOWN and top)),
        lambda b: b.may_block,
    ),
    _Rule(
        "The flag is off, but it kept a frame without the flag, as a user of alloca does",
        lambda b, role, _: b.chain is Chain.OFF and b.recorded.chain is Chain.OFF and role is Role.KEEPS,
        lambda b: b.may_block,
    ),
    _Rule(
        "The flag is off, and it took the frame register",
        lambda b, role, _: b.chain is Chain.OFF and role is Role.TAKES,
        lambda b: b.blocks(Loss.REST),
    ),
    _Rule("The flag is off", lambda b, role, _: b.chain is Chain.OFF, lambda b: b.blocks(b.usual_loss)),
    _Rule(
        "Both builds are partial, their faults are rare, and it met none",
        lambda b, role, _: (
            b.chain is b.recorded.chain is Chain.PARTIAL
            and role in (Role.KEEPS, Role.LEAF)
            and b.is_rare(role)
        ),
        lambda _: SOUND,
    ),
    _Rule("The binary is partial", lambda b, role, _: b.chain is Chain.PARTIAL, lambda b: b.may_block),
    _Rule("The flag is on, and faults are rare", lambda b, role, _: b.is_rare(role), lambda _: SOUND),
    _Rule("The flag is on", lambda b, role, _: True, lambda _: FrameEffect(doubt=Doubt.UNNAMED)),
)


def effect_among(builds: Sequence[MatchedBinary], frame: PathFrame, sampled: bool) -> FrameEffect:
    """Returns the effect of a frame whose code any of `builds` may hold."""
    if not builds:
        return SOUND if frame.role is Role.INERT else ABSENT
    return one_of(build.effect(frame, sampled) for build in builds)
