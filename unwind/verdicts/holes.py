"""The code that no function has been found for yet."""

# Hot: compiled by mypyc.

from typing import Final

from unwind_audit.unwind.verdicts.image import MAX_FUNCTION_SIZE, Image
from unwind_audit.unwind.verdicts.isa import Isa

_PADDING_OF_ANY_MACHINE: Final = 32  # Where we cannot read the code, a shorter hole is taken for padding.
_USUAL_PADDING: Final = 64


class Holes:
    """Each source of functions makes one pass: `claim` in address order, then `finish`."""

    def __init__(self, image: Image, isa: Isa | None, ranges: list[tuple[int, int]]) -> None:
        self.ranges = ranges
        self._image = image
        self._isa = isa
        self._left: list[tuple[int, int]] = []
        self._index = -1
        self._at = 0
        self._end = 0
        self._paddings = [b""] * (_USUAL_PADDING + 1)  # The last that was met, by size.

    def claim(self, start: int, end: int) -> int:
        """Takes and loads the range, as far as its hole goes. Returns the size taken: 0 outside the holes."""
        while start >= self._end:
            if not self._next_hole():
                return 0
        if start < self._at:
            return 0
        end = min(min(end, self._end), start + MAX_FUNCTION_SIZE)
        self._leave(self._at, start)
        self._at = end
        if self._isa is not None:
            self._image.load(start, end)
        return end - start

    def finish(self) -> None:
        while self._next_hole():
            pass
        self.ranges = self._left
        self._left = []
        self._index = -1
        self._at = self._end = 0

    def _next_hole(self) -> bool:
        self._leave(self._at, self._end)
        self._at = self._end
        if self._index + 1 >= len(self.ranges):
            return False
        self._index += 1
        self._at, self._end = self.ranges[self._index]
        return True

    def _leave(self, start: int, end: int) -> None:
        if start < end and not self._is_padding(start, end):
            self._left.append((start, end))

    def _is_padding(self, start: int, end: int) -> bool:
        if self._isa is None:
            return end - start < _PADDING_OF_ANY_MACHINE
        if end - start > _USUAL_PADDING:
            return self._isa.first_instruction(start, end) == end
        known = self._paddings[end - start]
        if len(known) and self._image.has_loaded(start, known):
            return True
        data = self._image.read(start, end - start)
        if self._isa.padding.fullmatch(data) is None:
            return False
        self._paddings[end - start] = data
        return True
