"""Works out from the code which functions a kernel's chain may have skipped, where no stack dump shows it.

A frame without a record hides its caller. If that caller has no record either, one more frame is gone, and
the chain looks no different. But the next entry of the chain follows a call, and that call names the
function whose record the kernel found:

    chain        inner   main+9
    main+9       follows `call load`, so the record is load's
    load         calls checksum, and never inner
    checksum     calls inner without a record

So checksum lies between them, and load was lost for want of a flag. Had load called inner itself, and
reached it in no other way, nothing but the leaf's own caller would be missing.
"""

from collections.abc import Iterator
from itertools import combinations, pairwise

from unwind_audit.unwind.architecture import ChainKind
from unwind_audit.unwind.perf.sample import Mapping, Sample
from unwind_audit.unwind.verdicts.chain import Chain
from unwind_audit.unwind.verdicts.function import Function, Verdict
from unwind_audit.unwind.walks.calls import CHOSEN_AT_RUN_TIME, Call
from unwind_audit.unwind.walks.module import ANY_FUNCTION, HiddenCalls, Module
from unwind_audit.unwind.walks.sites import HiddenFrames, Locator, Site

MAX_SEARCHED_FUNCTIONS = 100
MAX_SUSPECTS = 8
_LONGEST_WRAPPER = 256  # Bytes. The tail calls of a longer function that keeps the chain are not followed.
_MAY_LACK = (Chain.OFF, Chain.PARTIAL, Chain.UNKNOWN)

_Place = tuple[str, int]  # A mapped path, and a return address in it or ANY_FUNCTION.


def hidden_frames(locator: Locator, sample: Sample, inner: Site, outer: Site) -> HiddenFrames:
    """Returns the code without a record that may lie between two neighbouring entries of a chain.

    If `inner` is a signal trampoline, the function that the signal interrupted is one of the hidden ones.
    """
    found = outer.hidden.get(inner.function_key)
    if found is None:
        calls = hidden_calls(locator, sample, inner, outer)
        mappings = {mapping.path: mapping for mapping in sample.space.mappings} if calls.suspects else {}
        sites = [
            _site(locator, sample, mappings[path], vaddr, inner)
            for path, vaddr in calls.suspects
            if path in mappings
        ]
        found = outer.hidden[inner.function_key] = HiddenFrames(calls.may_be_callee, calls.is_certain, sites)
    return found


def hidden_calls(locator: Locator, sample: Sample, inner: Site, outer: Site) -> HiddenCalls:
    """Returns the same as plain data. A corpus has no code to search, and gives the answer that it keeps."""
    stored = outer.module.hidden_calls.get((outer.vaddr, *inner.function_key)) if outer.module else None
    return stored or _Search(locator, sample, inner).of(outer)


def open_questions(chain: list[Site], second_entry_is_guess: bool) -> list[tuple[Site, Site]]:
    """Returns every pair of entries that inference may ask about, so that a corpus can keep the answers."""
    if not any(site.is_startup or site.name == "main" for site in chain):
        return []
    pairs = [(inner, outer) for inner, outer in pairwise(chain) if not inner.is_linked]
    if second_entry_is_guess:
        pairs += combinations(chain[:3], 2)
    return [(inner, outer) for inner, outer in pairs if inner.module and outer.module]


def _site(locator: Locator, sample: Sample, mapping: Mapping, vaddr: int, inner: Site) -> Site:
    module = locator.module(mapping)
    for load in module.loads if module else ():
        if load.vaddr <= vaddr < load.vaddr + load.size:
            offset = vaddr - load.vaddr + load.offset
            site = locator.site(sample, mapping.start - mapping.offset + offset, False)
            if site.module is module:
                return site
    if module is inner.module:
        return inner  # It stands for its unknown caller.
    site = Site(0, False, mapping)
    site.module = module
    return site


class _Search:
    """Follows calls from the owner of a record, through functions that have none, towards `inner`."""

    def __init__(self, locator: Locator, sample: Sample, inner: Site) -> None:
        self._locator = locator
        self._sample = sample
        self._inner = inner
        self._goal = None if inner.is_signal_trampoline else inner.function
        # A function that reuses the frame register ends the chain, but a stale back chain can lead on.
        self._passes_breaks = sample.arch is not None and sample.arch.chain_kind is ChainKind.BACKCHAIN
        self._may_be_callee = False  # The owner may be `inner` itself.
        self._is_direct = False  # The owner can call `inner` with nothing between them.
        self._is_open = False  # It has calls that could not be followed.
        self._callers: list[_Place] = []  # Calls of `inner` that are made without a record.
        self._unresolved: list[
            _Place
        ] = []  # Other such calls, which may lead there in ways that do not show.
        self._seen: set[tuple[Function, bool, bool]] = set()

    def of(self, outer: Site) -> HiddenCalls:
        module, mapping, function = outer.module, outer.mapping, outer.function
        calls = module.calls_in(function) if module and function and not outer.is_stub else []
        call = next((call for call in calls if call.end == outer.vaddr and not call.is_jump), None)
        if call is None or module is None or mapping is None:
            self._is_open = True
        else:
            self._follow(mapping, module, call, True, None)
        is_signal = self._inner.is_signal_trampoline
        is_certain = bool(self._callers) and not (self._is_direct or self._is_open or is_signal)
        suspects = self._callers
        if not suspects and not self._is_direct and (self._is_open or not is_signal):
            suspects = self._unresolved + list(self._unflagged(None if is_signal else self._inner))
        if (
            not suspects
            and module
            and mapping
            and not module.has_code
            and (is_signal or module.chain in _MAY_LACK)
        ):
            suspects = [(mapping.path, ANY_FUNCTION)]  # An earlier corpus, which kept no answer.
        return HiddenCalls(self._may_be_callee or call is None, is_certain, tuple(suspects[:MAX_SUSPECTS]))

    def _follow(self, mapping: Mapping, module: Module, call: Call, owns: bool, via: _Place | None) -> None:
        """Follows one call.

        `owns` says that the target has the record; `via` is the last call so far that was made without.
        """
        if call.name is not None:
            if self._goal is not None and self._inner.is_stub and module is self._inner.module:
                self._reach(via)
            mapping, module, target = self._definition(mapping, module, call)
        else:
            target = call.target
        function = module.function_at(target) if target >= 0 else None
        if target == CHOSEN_AT_RUN_TIME:  # Those are string and maths routines, which call nothing.
            if module is self._inner.module and self._goal is not None and not self._goal.lacks:
                self._reach(via)
        elif function is None or function.verdict is Verdict.UNKNOWN:
            self._may_be_callee = self._may_be_callee or owns
            self._miss(via)
        else:
            if self._is_goal(module, function):
                self._may_be_callee = self._may_be_callee or owns
                self._reach(via)
            self._enter(mapping, module, function, owns, via)

    def _enter(
        self, mapping: Mapping, module: Module, function: Function, owns: bool, via: _Place | None
    ) -> None:
        hides = not owns and function.lacks and (function.verdict is Verdict.SKIPS or self._passes_breaks)
        if (function, owns, via is None) in self._seen:
            return
        if len(self._seen) >= MAX_SEARCHED_FUNCTIONS or (
            function.size > _LONGEST_WRAPPER and not owns and not hides
        ):
            self._is_open = self._is_open or function is not self._goal
            return
        self._seen.add((function, owns, via is None))
        if hides and via is None and function is not self._goal:  # A signal handler needs no call.
            self._unresolved.append((mapping.path, function.call_site + 1))
        for call in module.calls_in(function):
            if call.is_jump:
                self._follow(mapping, module, call, owns, via)
            elif hides and self._inner.is_signal_trampoline:  # The signal may have come at any point.
                self._callers.append((mapping.path, call.end))
                return
            elif owns or hides:
                self._follow(mapping, module, call, False, (mapping.path, call.end) if hides else None)

    def _is_goal(self, module: Module, function: Function) -> bool:
        goal = self._goal
        return (
            goal is not None
            and module is self._inner.module
            and function.start in (goal.start, (goal.parent or goal).start)
        )

    def _reach(self, via: _Place | None) -> None:
        if via is None:
            self._is_direct = True
        elif via not in self._callers:
            self._callers.append(via)

    def _miss(self, via: _Place | None) -> None:
        if via is None:
            self._is_open = True
        elif via not in self._unresolved:
            self._unresolved.append(via)

    def _definition(self, mapping: Mapping, module: Module, call: Call) -> tuple[Mapping, Module, int]:
        """Returns the module that defines the symbol of the call, and its address there or -1."""
        if not call.name:
            return mapping, module, CHOSEN_AT_RUN_TIME
        known, key = self._locator.table(self._sample).definitions, (mapping.path, call.name)
        if key not in known:
            exports = ((place, other, other.export(call.name)) for place, other in self._modules(mapping))
            found = ((place, other, vaddr) for place, other, vaddr in exports if vaddr is not None)
            known[key] = next(found, (mapping, module, -1))
        return known[key]

    def _unflagged(self, callee: Site | None) -> Iterator[_Place]:
        """Yields the modules that may lack the flag and can call this function by name, or any function."""
        for mapping, module in self._modules(self._inner.mapping):
            can_call = (
                callee is None or module is callee.module or (callee.name and module.imports(callee.name))
            )
            if can_call and not module.is_vdso and module.chain in _MAY_LACK:
                yield mapping.path, ANY_FUNCTION

    def _modules(self, first: Mapping | None) -> Iterator[tuple[Mapping, Module]]:
        seen = set()
        others = self._sample.space.mappings if self._inner.module and self._inner.module.has_code else []
        for mapping in [first, *others] if first else others:
            if mapping.path not in seen and (module := self._locator.look_up(mapping)):
                yield mapping, module
            seen.add(mapping.path)
