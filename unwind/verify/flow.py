"""The instructions of a function that have been followed, and how control passes between them."""

# Hot: compiled by mypyc.

from typing import Final

# An instruction's mark: its size, and these bits.
SIZE: Final = 0x0F
GOES_ON: Final = 0x10
SEEN_RIGHT: Final = 0x20  # By a path whose state agreed with its row.
SEEN_WRONG: Final = 0x40

_MAX_SEARCHED: Final = 200_000  # Instructions, in all the searches of one function.


class Flow:
    def __init__(self, start: int, end: int) -> None:
        self.start = start
        self.marks = [0] * (end - start)
        self._sources: list[int] = []
        self._targets: list[int] = []
        self._searched = 0

    def add_branch(self, source: int, target: int) -> None:
        self._sources.append(source)
        self._targets.append(target)

    def size_at(self, vaddr: int) -> int:
        return self.marks[vaddr - self.start] & SIZE

    def instruction_count(self) -> int:
        return len(self.marks) - self.marks.count(0)

    def is_in_loop(self, vaddr: int) -> bool:
        branches = dict(zip(self._sources, self._targets, strict=True))
        if not any(target <= vaddr <= source for source, target in branches.items()):
            return False
        waiting = [vaddr]
        seen: set[int] = set()
        while waiting and self._searched < _MAX_SEARCHED:
            at = waiting.pop()
            if at in seen:
                if at == vaddr:
                    return True
            elif at - self.start < len(self.marks):
                self._searched += 1
                seen.add(at)
                if at in branches:
                    waiting.append(branches[at])
                if self.marks[at - self.start] & GOES_ON:
                    waiting.append(at + self.size_at(at))
        return False
