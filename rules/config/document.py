"""Reads a TOML file that a person typed: lenient about spelling, and exact about where a mistake is."""

import datetime
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any, NoReturn

from unwind_audit.errors import UsageError
from unwind_audit.frozen import frozen
from unwind_audit.rules.config.arches import arch_spellings, canonical_arch, is_arch

FORMAT_VERSION = 1  # Of policies, waivers and settings. A file without `version` has this one.
MAX_LISTED_NAMES = 24  # In a hint.

Route = tuple[str | int, ...]  # The keys and indices that lead to a value.

_STRING = r'"""(?:\\.|[^\\])*?"{3,5}' r"|'''.*?'{3,5}" r'|"(?:\\.|[^"\\])*"' r"|'[^']*'"
_TOKEN = re.compile(rf"{_STRING}|#[^\n]*|[][{{}}=\n]", re.DOTALL)
_SYNTAX_PLACE = re.compile(r"(.*) \(at (?:line (\d+), column \d+|end of document)\)", re.DOTALL)
_DATE = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)(?:[T ]\d\d:\d\d.*)?")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def fold(word: str) -> str:
    """Returns the one spelling of a key or keyword: `Fail_On` becomes `fail-on`."""
    return word.strip().lower().replace("_", "-")


def suggestion(word: str, valid: Collection[str]) -> str:
    """Returns a hint that names the nearest of `valid`."""
    import difflib

    listed = f"valid: {', '.join(valid)}" if len(valid) <= MAX_LISTED_NAMES else ""
    nearest = difflib.get_close_matches(word.strip().lower()[:80], valid, n=1, cutoff=0.5 if listed else 0)
    return " ".join([*(f"did you mean `{name}`?" for name in nearest), listed]).strip()


class Document:
    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self._text = text

    def root(self, keys: Collection[str]) -> Mapping[str, "Value"]:
        """Returns the top-level entries, which may be `keys` and `version`."""
        root = Value(self, (), self._parse())
        for key, value in root.items():
            if fold(key) == "version" and value.number(1) != FORMAT_VERSION:
                value.fail(f"this release reads only version {FORMAT_VERSION}", "upgrade unwind-audit")
        return root.table([*keys, "version"])

    def line(self, route: Route) -> int:
        """Returns the line of a value, or of the start of the array or inline table that holds it."""
        while route and route not in self._lines:
            route = route[:-1]
        return self._lines.get(route, 1)

    def _parse(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self._text)
        except RecursionError:
            raise UsageError(f"{self.name}: values are nested too deeply") from None
        except ValueError as error:
            lines = self._text.rstrip().split("\n")
            place = _SYNTAX_PLACE.fullmatch(str(error))
            number = min(int(place[2]), len(lines)) if place and place[2] else len(lines)
            message = f"{self.name}:{number}: not valid TOML: {place[1] if place else error}"
            raise UsageError(message, _syntax_hint(lines[number - 1])) from error

    @cached_property
    def _lines(self) -> dict[Route, int]:
        """Finds the line of each key again in the text, because tomllib keeps no positions."""
        lines: dict[Route, int] = {}
        lengths: dict[Route, int] = {}  # Of the arrays of tables.
        table: Route = ()
        for number, head in _statements(self._text):
            if head.startswith("["):
                table = route = _keys(head.strip("[]"))
                if head.startswith("[["):
                    lengths[route] = lengths.get(route, 0) + 1
                    table = route = (*route, lengths[route] - 1)
            else:
                route = (*table, *_keys(head))
            for length in range(1, len(route) + 1):
                lines.setdefault(route[:length], number)
        return lines


@frozen
class Value:
    """Holds a value of a document. Each accessor returns it as one type, or raises an error that names its
    line.
    """

    document: Document
    route: Route
    raw: object

    @property
    def place(self) -> str:
        return f"{self.document.name}:{self.document.line(self.route)}"

    def fail(self, message: str, hint: str = "") -> NoReturn:
        raise UsageError(f"{self.place}: {message}", hint)

    def items(self) -> list[tuple[str, "Value"]]:
        if not isinstance(self.raw, dict):
            self._expected("a table")
        return [(key, Value(self.document, (*self.route, key), raw)) for key, raw in self.raw.items()]

    def table(self, keys: Collection[str], noun: str = "key") -> Mapping[str, "Value"]:
        entries: dict[str, Value] = {}
        for key, value in self.items():
            if fold(key) not in keys:
                value.fail(f"unknown {noun} `{key}`", suggestion(key, keys))
            if entries.setdefault(fold(key), value) is not value:
                value.fail(f"`{fold(key)}` is given twice")
        return entries

    def each(self) -> list["Value"]:
        """Returns the elements of an array. A single value stands for an array of one."""
        if not isinstance(self.raw, list):
            return [self]
        return [Value(self.document, (*self.route, index), raw) for index, raw in enumerate(self.raw)]

    def text(self) -> str:
        if not isinstance(self.raw, str):
            self._expected("text in quotes")
        if not self.raw.strip():
            self.fail(f"`{self._key}` is empty")
        return self.raw.strip()

    def texts(self) -> tuple[str, ...]:
        return tuple(value.text() for value in self.each())

    def choice(self, valid: Collection[str], noun: str) -> str:
        if not isinstance(self.raw, str):
            self._expected(f"one of {', '.join(valid)}, in quotes")
        if fold(self.raw) not in valid:
            self.fail(f"unknown {noun} `{self.raw}`", suggestion(self.raw, valid))
        return fold(self.raw)

    def boolean(self) -> bool:
        if (word := fold(str(self.raw))) not in _BOOLEANS:
            self._expected("true or false")
        return _BOOLEANS[word]

    def number(self, least: int) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", text := str(self.raw).strip()) or int(text) < least:
            self._expected(f"a whole number from {least}")
        return int(text)

    def percent(self) -> float:
        match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) *%?", str(self.raw).strip())
        if not match or float(match[1]) > 100:
            self._expected("a percentage from 0 to 100")
        return float(match[1])

    def date(self) -> datetime.date:
        # Year first only: 01/02/2027 is another day on each side of the Atlantic.
        if match := _DATE.fullmatch(str(self.raw).strip()):
            try:
                return datetime.date(int(match[1]), int(match[3]), int(match[4]))
            except ValueError:
                pass
        self._expected("a date with the year first, such as 2027-03-31")

    @property
    def _key(self) -> str:
        return next(key for key in reversed(self.route) if isinstance(key, str))

    def _expected(self, what: str) -> NoReturn:
        containers: dict[type, str] = {dict: "a table", list: "an array"}
        found = containers.get(type(self.raw)) or f"`{str(self.raw)[:80]}`"
        self.fail(f"`{self._key}` must be {what}, not {found}")


def checked_arch(name: str, where: Value) -> str:
    if not is_arch(name):
        where.fail(f"unknown architecture `{name}`", suggestion(name, arch_spellings()))
    return canonical_arch(name)


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Yields the line of each `[header]`, and of each key that stands before an `=`."""
    number, start, depth, seen = 1, 0, 0, False
    for match in _TOKEN.finditer(text):
        token = match[0]
        depth += (token in ("[", "{")) - (token in ("]", "}"))
        if depth == 0 and not seen and token in ("]", "="):
            yield number, text[start : match.end()].removesuffix("=").strip()
            seen = True
        number += token.count("\n")
        if token == "\n" and depth == 0:
            start, seen = match.end(), False


@lru_cache(maxsize=256)
def _keys(dotted: str) -> Route:
    keys: list[str] = []
    level = tomllib.loads(f"{dotted} = 0")
    while isinstance(level, dict):
        ((key, level),) = level.items()
        keys.append(key)
    return tuple(keys)


def _syntax_hint(line: str) -> str:
    key, equals, value = (part.strip() for part in line.partition("="))
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return 'use straight quotes (") in place of curly ones'
    if re.fullmatch(r"\[[^][]+\]", key):
        return f"a table can stand only once; one that repeats is written [{key}]"
    if "\\" in value:
        return "put text with a backslash in single quotes"
    if value.lower() in ("true", "false"):
        return f"write {key} = {value.lower()}, once"
    if re.match(r"\d+[-/.]\d+[-/.]\d+", value):
        return "write a date as 2027-03-31"
    if value and value[0] not in "\"'[{" and not value[0].isdigit():
        return f'put text in quotes: {key} = "{value}"'
    return "" if equals else "each line is `key = value`, a [table] or a # comment"
