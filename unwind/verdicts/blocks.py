"""Neighbouring functions that lack what the rest of their file has: table entries, or frames.

Such a block is assembly, or an object that was built with other flags. That object must still fail, so the
lack alone decides nothing. What tells the two apart is that compiled code calls other compiled code, and
assembly seldom does.
"""

# Hot: compiled by mypyc.

from collections.abc import Callable
from typing import Final

from unwind_audit.unwind.verdicts.function import Function, Origin

_OBJECT_CALLERS: Final = 3  # That call compiled code: so many make a block an object,
_OBJECT_PERCENT: Final = 25  # if they are over this share of its callers.


class Block:
    """`callees` holds the targets of each caller's calls, by its start."""

    def __init__(
        self, functions: list[Function], callees: dict[int, list[int]], is_compiled: Callable[[int], bool]
    ) -> None:
        self._callees = callees
        self._start = functions[0].start
        self._end = functions[len(functions) - 1].end
        callers = [function for function in functions if function.start in callees]
        self._outward = self._leading_to(is_compiled, [f for f in callers if f.origin is Origin.COMPILED])
        few = _OBJECT_PERCENT * len(callers) // 100
        strays = len([function for function in callers if not self.keeps_within(function)])
        self.is_closed = not strays
        self.is_object = len(self._outward) > few and len(self._outward) >= _OBJECT_CALLERS
        self.has_assembly = len(self._outward) <= few and any(f.origin_reason for f in functions)
        self.is_inward = self.has_assembly or strays <= few  # It behaves as assembly does.

    def keeps_within(self, function: Function) -> bool:
        """It makes only direct calls into the block, and none that leads on to compiled code."""
        targets = self._callees.get(function.start, [])
        return function.start not in self._outward and all(self._start <= at < self._end for at in targets)

    def _leading_to(self, is_compiled: Callable[[int], bool], callers: list[Function]) -> set[int]:
        """The starts of those that call compiled code, themselves or through each other."""
        found: set[int] = set()
        callers_of: dict[int, list[int]] = {}
        for function in callers:
            for target in self._callees[function.start]:
                if self._start <= target < self._end:
                    callers_of.setdefault(target, []).append(function.start)
                elif function.start not in found and is_compiled(target):
                    found.add(function.start)
        waiting = list(found)
        while waiting:
            for start in callers_of.pop(waiting.pop(), []):
                found.add(start)
                waiting.append(start)
        return found
