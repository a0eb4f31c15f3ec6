"""What a recorded frame would do to the kernel's chain in another build."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, StrEnum
from functools import cached_property

from unwind_audit.unwind.blame.outcome import Obstacle
from unwind_audit.unwind.projection.functions import FunctionGroup, FunctionKind
from unwind_audit.unwind.projection.paths import Frame, PathModule, Role
from unwind_audit.unwind.verdicts.chain import Chain
from unwind_audit.unwind.verdicts.function import Origin, Verdict

# With fewer faulty functions than this, a function that cannot be found is taken not to be one of them.
_RARE_PERCENT = 2


class Doubt(StrEnum):
    """Why the audited build leaves a frame's fate open."""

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


@dataclass(frozen=True, slots=True)
class Prospect:
    blockers: frozenset[str] = frozenset()  # Source packages without whose rebuild frames are lost.
    suspects: frozenset[str] = frozenset()  # Those for which that may be so, the blockers included.
    obstacle: Obstacle | None = None  # Frames are lost whatever is rebuilt.
    doubt: Obstacle | Doubt | None = None  # They may be.
    loss: Loss = Loss.NOTHING  # What the chain is sure to lack.


SOUND = Prospect()
ABSENT = Prospect(doubt=Doubt.ABSENT)


def one_of(prospects: Iterable[Prospect]) -> Prospect:
    """Where it is not known which of them applies, only what they all say is certain."""
    found = list(dict.fromkeys(prospects))
    if len(found) == 1:
        return found[0]
    obstacles = [prospect.obstacle for prospect in found]
    return Prospect(
        frozenset.intersection(*(prospect.blockers for prospect in found)),
        frozenset.union(*(prospect.suspects for prospect in found)),
        obstacles[0] if all(obstacles) else None,
        next((cause for prospect in found if (cause := prospect.obstacle or prospect.doubt)), None),
        min(prospect.loss for prospect in found),
    )


@dataclass(frozen=True)
class Build:
    """An audited binary, as a stand-in for one recorded module."""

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
        """Of the recorded names that it defines. Static functions can share a name."""
        found: dict[str, list[FunctionKind]] = {}
        for group in self.groups:
            for name in self.recorded_names.intersection(group.names):
                found.setdefault(name, []).append(group.kind)
        return found

    def prospect(self, frame: Frame, sampled: bool) -> Prospect:
        """`sampled` says that the frame is the innermost one."""
        prospect = self._prospect(frame, sampled)
        return prospect if self.proven else replace(prospect, doubt=Doubt.UNPROVEN)

    def _prospect(self, frame: Frame, sampled: bool) -> Prospect:
        judged = [kind for kind in self.kinds.get(frame.name, ()) if kind.verdict is not Verdict.UNKNOWN]
        if judged:
            return one_of(self._of_function(kind, frame.role) for kind in judged)
        if frame.role is Role.INERT:
            return SOUND
        if self.chain is Chain.UNKNOWN or frame.name in self.kinds:
            return Prospect(doubt=Doubt.UNJUDGED)
        return self._of_any_function(frame.role, sampled)

    def _of_function(self, kind: FunctionKind, role: Role) -> Prospect:
        by_hand = kind.origin in (Origin.ASSEMBLY, Origin.TOOLCHAIN) or not self.needs_flags
        flagged = self.chain is Chain.ON
        if not kind.at_fault or (role in (Role.INERT, Role.SPARED) and (by_hand or flagged)):
            return SOUND
        loss = Loss.CALLER if kind.verdict is Verdict.SKIPS else Loss.REST
        if by_hand:
            return Prospect(obstacle=Obstacle.ASSEMBLY, loss=loss)
        return self._blocks(loss, doubtful=flagged or kind.origin is Origin.UNDETERMINED)

    def _of_any_function(self, role: Role, sampled: bool) -> Prospect:
        """The function has no name here or there, so the rest of the binary must speak for it."""
        faulty = sum(count for kind, count in self._rest.items() if kind.at_fault)
        if not faulty and self.chain is not Chain.OFF:
            return SOUND
        if role is Role.ASSEMBLY or (role is Role.SUSPECT and not self.needs_flags):
            return Prospect(obstacle=Obstacle.ASSEMBLY, loss=self._usual_loss)
        if role is Role.SUSPECT:
            return self._blocks(self._usual_loss, doubtful=True)
        if self.same_build and role is not Role.UNKNOWN:
            return self._blocks(self._usual_loss) if role in (Role.LACKS, Role.TAKES) else SOUND
        if role is Role.LEAF:
            return self._of_any_leaf()
        if self.chain is Chain.PARTIAL and role is not Role.KEEPS:
            return self._may_block
        if self.chain is not Chain.OFF:
            return self._by_rarity(faulty)
        may_be_leaf = role is Role.UNKNOWN and sampled
        needs_its_frame = role is Role.KEEPS and self.recorded.chain is Chain.OFF  # As for alloca.
        if may_be_leaf or needs_its_frame:
            return self._may_block
        return self._blocks(Loss.REST if role is Role.TAKES else self._usual_loss)

    def _of_any_leaf(self) -> Prospect:
        takers = sum(count for kind, count in self._rest.items() if kind.takes_register)
        if not takers or self.recorded.chain is Chain.OFF:  # It was free to take the register, and did not.
            return SOUND
        return self._may_block if self.chain is Chain.OFF else self._by_rarity(takers)

    def _by_rarity(self, faulty: int) -> Prospect:
        """Where the recorded build was `partial` too, its paths show which frames meet the faults."""
        rare = 100 * faulty < _RARE_PERCENT * self._rest.total()
        if self.chain is Chain.PARTIAL:
            return SOUND if rare and self.recorded.chain is Chain.PARTIAL else self._may_block
        return SOUND if rare else Prospect(doubt=Doubt.UNNAMED)

    def _blocks(self, loss: Loss, doubtful: bool = False) -> Prospect:
        source = frozenset([self.source])
        return Prospect(source, source, doubt=Obstacle.ASSEMBLY if doubtful else None, loss=loss)

    @cached_property
    def _may_block(self) -> Prospect:
        """A rebuild settles that only if some of the faults are a compiler's."""
        if any(group.kind.at_fault and group.kind.origin is Origin.COMPILED for group in self.groups):
            return Prospect(suspects=frozenset([self.source]))
        return Prospect(doubt=Obstacle.ASSEMBLY)

    @cached_property
    def _rest(self) -> Counter[FunctionKind]:
        """Its own functions that no recorded name has claimed."""
        rest = Counter({g.kind: g.count for g in self.groups if g.kind.origin is not Origin.TOOLCHAIN})
        return rest - Counter(kind for kinds in self.kinds.values() for kind in kinds)

    @cached_property
    def _usual_loss(self) -> Loss:
        verdicts: Counter[Verdict] = Counter()
        for group in self.groups:
            verdicts[group.kind.verdict] += group.count
        return Loss.CALLER if verdicts[Verdict.SKIPS] > verdicts[Verdict.BREAKS] else Loss.REST


def prospect_among(builds: Sequence[Build], frame: Frame, sampled: bool) -> Prospect:
    """Any of `builds` may hold the frame's code."""
    if not builds:
        return SOUND if frame.role is Role.INERT else ABSENT
    return one_of(build.prospect(frame, sampled) for build in builds)
