"""Reads APT's `.sources` and `.list` files, as sources.list(5) describes them."""

import re
from collections.abc import Iterator, Mapping
from itertools import product

from debian.deb822 import Deb822

from unwind_audit.errors import LimitExceeded, MalformedInput, UnreadableInput
from unwind_audit.frozen import frozen

MAX_SUITES = 1000  # In one file.

_FALSE = ("no", "false", "off", "0", "without", "disable")
_LINE = re.compile(r"(deb|deb-src)\s+(?:\[([^\]]*)\]\s*)?(\S+)\s+(\S+)(.*)")
_FIELD_LINE = re.compile(r"[\w-]+\s*:|\s|$")
_OPTION_NAMES = {"arch": "architectures", "arch+": "architectures-add", "arch-": "architectures-remove"}
# These change neither which build APT installs nor where it finds it. Signatures are never checked.
_IMMATERIAL = re.compile(
    r"types|uris|suites|components|enabled|architectures.*|signed-by|trusted|allow-.*|check-.*|valid-until-.*"
    r"|date-max-future|by-hash|pdiffs|lang.*|target.*|description|name|x-.*"
)


@frozen
class Suite:
    """Holds one suite of one archive. A flat repository has a `name` that ends in a slash."""

    uri: str
    name: str
    components: tuple[str, ...]
    arches: tuple[str, ...] = ()  # If the entry restricts them.
    added_arches: tuple[str, ...] = ()
    removed_arches: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()  # The options that would matter to APT, and that we do not follow.

    @property
    def is_flat(self) -> bool:
        return self.name.endswith("/")


def binary_suites(text: str, one_line_style: bool) -> list[Suite]:
    """Returns the enabled `deb` entries of a file. A mistake in any entry raises, as it does in APT."""
    suites: dict[Suite, None] = {}
    for place, fields in _lines(text) if one_line_style else _paragraphs(text):
        for suite in _suites(place, fields):
            suites[suite] = None
            if len(suites) > MAX_SUITES:
                raise LimitExceeded(f"it names more than {MAX_SUITES:,} suites")
    if not suites:
        raise UnreadableInput("it has no enabled `deb` entry")
    return list(suites)


def _lines(text: str) -> Iterator[tuple[str, Mapping[str, str]]]:
    for number, line in enumerate((line.partition("#")[0].strip() for line in text.splitlines()), 1):
        if match := _LINE.fullmatch(line):
            options = (option.partition("=") for option in (match[2] or "").split())
            fields = {_OPTION_NAMES.get(key, key): value.replace(",", " ") for key, _, value in options}
            fields.update(types=match[1], uris=match[3], suites=match[4], components=match[5])
            yield f"line {number}", fields
        elif line:
            raise MalformedInput(f"line {number} is not `deb [OPTIONS] URI SUITE COMPONENT...`")


def _paragraphs(text: str) -> Iterator[tuple[str, Mapping[str, str]]]:
    lines = text.splitlines()
    for number, line in enumerate(lines, 1):  # Deb822 would pass over such a line in silence.
        if not line.startswith("#") and (not _FIELD_LINE.match(line) or _LINE.match(line)):
            hint = "a file of one-line entries must be named *.list" if _LINE.match(line) else ""
            raise MalformedInput(f"line {number} is not `Field: value`", hint)
    for number, paragraph in enumerate(Deb822.iter_paragraphs(lines, use_apt_pkg=False), 1):
        yield f"entry {number}", {key.lower(): value for key, value in paragraph.items()}


def _suites(place: str, fields: Mapping[str, str]) -> Iterator[Suite]:
    def words(key: str) -> tuple[str, ...]:
        return tuple(fields.get(key, "").split())

    if fields.get("enabled", "").strip().lower() in _FALSE:
        return
    for key, name in (("types", "Types"), ("uris", "URIs"), ("suites", "Suites")):
        if not words(key):
            raise MalformedInput(f"{place} has no {name}")
    if unknown := set(words("types")) - {"deb", "deb-src"}:
        raise MalformedInput(f"{place} has the unknown type {min(unknown)[:40]!r}")
    for uri, name in product(words("uris"), words("suites")) if "deb" in words("types") else ():
        if name.endswith("/") == bool(words("components")):
            raise MalformedInput(f"{place} needs either components, or a suite that ends in `/`")
        yield Suite(
            uri,
            name,
            words("components"),
            words("architectures"),
            words("architectures-add"),
            words("architectures-remove"),
            tuple(key for key in fields if not _IMMATERIAL.fullmatch(key)),
        )
