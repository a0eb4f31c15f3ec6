"""Collects a recording's call paths while its samples are judged, in bounded memory."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.blame.chains import SampleStacks
from unwind_audit.unwind.blame.judgement import (
    WHOLE_SAMPLE,
    SampleJudgement,
    lacks,
    own_frames,
    reaches_start,
)
from unwind_audit.unwind.blame.outcome import Obstacle, Outcome
from unwind_audit.unwind.projection.paths import (
    NO_MODULE,
    CallPath,
    CallPaths,
    PathFrame,
    PathModule,
    Role,
    merged,
)
from unwind_audit.unwind.verdicts.chain import Chain
from unwind_audit.unwind.verdicts.function import Function, Origin, Verdict
from unwind_audit.unwind.walks.address_info import Stop
from unwind_audit.unwind.walks.module import MappedFile
from unwind_audit.unwind.walks.sites import Site

MAX_DISTINCT_PATHS: Final = 50_000  # Further paths keep each of their frames once, in no order.

# These lie with the program, the language's runtime or the kernel, and so outlast a rebuild.
_LASTING: Final = (Obstacle.LEAF, Obstacle.SIGNAL, Obstacle.GENERATED, Obstacle.VDSO, Obstacle.DEPTH_LIMIT)
# The frames' roles, and the verdicts of the other build, decide these anew.
_LEFT_TO_FRAMES: Final = (Obstacle.ASSEMBLY, Obstacle.ESCAPED, Obstacle.NO_WALKER)

_Key = tuple[tuple[int, ...], bool, Obstacle | None, Obstacle | None]


class _Span:
    """Holds a module, and the addresses in it that samples have passed through."""

    def __init__(self, number: int, site: Site, file: MappedFile) -> None:
        self.number = number
        self.path = file.path.removesuffix(" (deleted)")
        self.build_id = file.build_id if site.module is None else site.module.identity.build_id
        self.chain = Chain.UNKNOWN if site.module is None else site.module.chain
        self.low = self.high = _start(site)


class PathGatherer:
    def __init__(self) -> None:
        self._samples = 0
        self._weights: dict[_Key, int] = {}
        self._spans: dict[MappedFile, _Span] = {}
        self._frames: dict[PathFrame, int] = {}
        self._known: dict[Role, dict[Function, int]] = {role: {} for role in Role}

    def add(self, chains: SampleStacks, judgement: SampleJudgement) -> None:
        sites, whole = _own_sites(chains, judgement)
        numbers: list[int] = []
        hides_caller = False
        for site in sites:
            if hides_caller:  # A frame that the kernel skipped is taken to be in its own caller's module.
                numbers.append(self._numbered(PathFrame(self._module(site), "", Role.UNKNOWN)))
            hides_caller = judgement.inferred and site.verdict is not Verdict.KEEPS
            number = self._number(site, _role(site, judgement))
            # A run of equal callers, as of a recursion or of functions without names, is one frame.
            if len(numbers) < 3 or number != numbers[-1] or number != numbers[-2]:
                numbers.append(number)
        obstacle, doubt = _reservations(judgement, sites, whole)
        key = (tuple(numbers), whole, obstacle, doubt)
        if len(self._weights) >= MAX_DISTINCT_PATHS and key not in self._weights and len(numbers) > 2:
            key = ((numbers[0], *sorted(set(numbers[1:-1])), numbers[-1]), whole, obstacle, doubt)
        self._weights[key] = self._weights.get(key, 0) + chains.sample.period
        self._samples += 1

    def paths(self) -> CallPaths:
        modules = [PathModule(s.path, s.build_id, s.chain, s.low, s.high) for s in self._spans.values()]
        weights = {CallPath(*key): weight for key, weight in self._weights.items()}
        return merged([CallPaths(self._samples, tuple(modules), tuple(self._frames), weights)])

    def _number(self, site: Site, role: Role) -> int:
        function = site.function
        known = self._known[role]
        number = None if function is None else known.get(function)
        if number is None:
            number = self._numbered(PathFrame(self._module(site), site.name, role))
            if function is not None:
                known[function] = number
        return number

    def _numbered(self, frame: PathFrame) -> int:
        return self._frames.setdefault(frame, len(self._frames))

    def _module(self, site: Site) -> int:
        mapping = site.mapping
        if mapping is None or site.is_generated or _in_vdso(site):
            return NO_MODULE
        file = MappedFile(mapping.path, mapping.build_id)
        span = self._spans.get(file)
        if span is None:
            span = self._spans[file] = _Span(len(self._spans), site, file)
        span.low, span.high = min(span.low, _start(site)), max(span.high, _start(site))
        return span.number


def _in_vdso(site: Site) -> bool:
    """Returns whether the site is in the vDSO, even if the recording came without one."""
    return site.mapping is not None and site.mapping.path.startswith("[vdso")


def _start(site: Site) -> int:
    function = site.function
    return site.vaddr if function is None else function.start


def _own_sites(chains: SampleStacks, judgement: SampleJudgement) -> tuple[list[Site], bool]:
    """Returns the frames that can be believed, and whether they are the whole stack."""
    reference = chains.reference
    if reference is not None and not judgement.inferred:
        whole = reference.stop is Stop.OUTERMOST or reaches_start(reference.sites)
        return reference.sites[: own_frames(reference.sites, whole)], whole
    if judgement.own_entries:
        chain = chains.sites(chains.kernel_chain()[: judgement.own_entries])
        return [site for site in chain if site.mapping is not None], True
    sites = judgement.believed
    # The C library's frames at the outer end may be start-up code, whose records do not matter.
    return sites[: max(own_frames(sites, True), 1)], False


def _reservations(
    judgement: SampleJudgement, sites: list[Site], whole: bool
) -> tuple[Obstacle | None, Obstacle | None]:
    """Returns the path's obstacle and doubt.

    Assembly is left to the frames, as another build may repair it.
    """
    obstacle = judgement.obstacle
    if obstacle is Obstacle.START_UP or (whole and not sites):
        return Obstacle.START_UP, None
    if any(site.module is None and _in_vdso(site) for site in sites):
        return Obstacle.NO_MODULE, None  # No tree has the vDSO, so this stays inconclusive in every build.
    if obstacle in _LASTING and judgement.outcome is not Outcome.INCONCLUSIVE:
        return obstacle, None
    if judgement.inferred and (not whole or any(site.verdict is Verdict.BREAKS for site in sites)):
        return None, Obstacle.UNSEEN
    if whole and obstacle is None and judgement.prologue_risk >= WHOLE_SAMPLE:
        return None, Obstacle.NEW_PROLOGUE
    for cause in (obstacle, judgement.doubt):
        if cause is not None and cause not in _LEFT_TO_FRAMES:
            return None, cause
    return None, None if whole else Obstacle.SHORT_DUMP


def _role(site: Site, judgement: SampleJudgement) -> Role:
    if site.is_stub or site.in_vdso or site.is_signal_trampoline:
        return Role.INERT
    function = site.function
    if function is None or function.verdict is Verdict.UNKNOWN:
        return Role.UNKNOWN
    if site.origin is Origin.ASSEMBLY or site.origin is Origin.TOOLCHAIN:
        return Role.ASSEMBLY if function.at_fault and judgement.obstacle is Obstacle.ASSEMBLY else Role.INERT
    if not function.at_fault:
        return Role.LEAF if function.verdict is Verdict.LEAF else Role.KEEPS
    if site.is_flagged:
        return Role.SUSPECT if site in judgement.blockers else Role.SPARED
    if not lacks(site):  # A function's verdict is that of its worst call, and this is another.
        return Role.KEEPS if function.lacks else Role.LEAF
    if not site.is_compiled:
        return Role.SUSPECT
    return Role.LACKS if function.lacks else Role.TAKES
