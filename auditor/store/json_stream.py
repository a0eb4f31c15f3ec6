"""Parses a JSON document whose long lists need never be in memory, however it is laid out."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn, TextIO

from unwind_audit.errors import LimitExceeded, MalformedInput

MAX_VALUE_SIZE = 1 << 30  # Characters of one item of such a list, or of any other value.

Place = tuple[str, ...]  # The keys that lead to a value.

_CHUNK = 1 << 18
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_LOOKAHEAD = 3  # With less after it, a number may go on: `1` may be the start of `1e+9`.


class JsonStream:
    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._text = ""
        self._at = 0
        self._lines = 1  # Before `_text`, from 1.
        self._decode = json.JSONDecoder().raw_decode

    def document(self, lists: Mapping[Place, Callable[[Iterator[Any]], object]]) -> Any:
        """Parses the document, and replaces each list in `lists` by what its function makes of the items."""

        def value_at(place: Place) -> Any:
            start = self.peek()
            if start == "[" and place in lists:
                return lists[place](self._value() for _ in self._elements("]"))
            if start == "{" and any(each[: len(place)] == place != each for each in lists):
                return {(key := self._key()): value_at((*place, key)) for _ in self._elements("}")}
            return self._value()

        document = value_at(())
        if self.peek():
            self._fail("Extra data", self._at)
        return document

    def peek(self) -> str:
        """Returns the next character other than space, or nothing at the end."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def _elements(self, closer: str) -> Iterator[None]:
        """Pauses before each element of the list or object that opens here."""
        self._at += 1
        if self.peek() != closer:
            yield
            while self.peek() != closer:
                self._take(",")
                yield
        self._at += 1

    def _key(self) -> str:
        if self.peek() != '"':
            self._fail("Expecting a key", self._at)
        key: str = self._value()
        self._take(":")
        return key

    def _take(self, mark: str) -> None:
        if self.peek() != mark:
            self._fail(f"Expecting '{mark}'", self._at)
        self._at += 1

    def _value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if not self._read_more():
                    self._fail(error.msg, error.pos)
            except (ValueError, RecursionError) as error:
                self._fail(str(error), self._at)
            else:
                if end + _LOOKAHEAD <= len(self._text) or not self._read_more():
                    self._at = end
                    return value

    def _read_more(self) -> bool:
        """Doubles what is unread, so that a long value is parsed in linear time."""
        unread = len(self._text) - self._at
        if unread > MAX_VALUE_SIZE:
            raise LimitExceeded(f"one entry is over {MAX_VALUE_SIZE >> 20:,} MiB")
        if more := self._file.read(min(max(_CHUNK, unread), MAX_VALUE_SIZE - unread + 1)):
            self._lines += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _fail(self, message: str, at: int) -> NoReturn:
        line = self._lines + self._text.count("\n", 0, at)
        raise MalformedInput(f"not JSON: {message}, in line {line:,}")
