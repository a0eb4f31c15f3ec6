"""The dependencies of RPMs and .debs, in one form."""

import re
from dataclasses import dataclass

from unwind_audit.auditor.inputs.archives.rpm_header import Header
from unwind_audit.text import decode_name

_DEBIAN = re.compile(r"([\w.+-]+)(?::\w+)?\s*(?:\(\s*([<=>]+)\s*([^\s)]+))?")
_RPM_FLAGS = {"<": 2, ">": 4, "=": 8}
_END_OF_TEXT = 2  # Above `~`, and below every other character.


@dataclass(frozen=True, slots=True)
class Relation:
    text: str  # As a message gives it.
    name: str  # Or the whole of a rich dependency, in its brackets.
    operator: str = ""  # Made of <, > and =.
    version: str = ""  # In rpm's order.


Requirement = tuple[Relation, ...]  # Any one will do.


def rpm_relations(header: Header, names: str, flags: str, versions: str) -> list[Relation]:
    """The arguments name the three tags."""
    relations = []
    bits, texts = iter(header.numbers(flags)), map(decode_name, header.strings(versions))
    for name in map(decode_name, header.strings(names)):
        flag, version = next(bits, 0), next(texts, "")
        operator = "".join(sign for sign, bit in _RPM_FLAGS.items() if flag & bit)
        if not name.startswith("rpmlib("):
            relations.append(Relation(f"{name} {operator} {version}".strip(), name, operator, version))
    return relations


def debian_relations(field: str) -> list[Requirement]:
    groups = ([_DEBIAN.search(part) for part in group.split("|")] for group in field.split(","))
    return [tuple(_debian_relation(match) for match in group if match) for group in groups if any(group)]


def _debian_relation(match: re.Match[str]) -> Relation:
    name, operator, version = match.groups()
    if not operator:
        return Relation(name, name)
    return Relation(f"{name} ({operator} {version})", name, operator, in_rpm_order(version))


def in_rpm_order(version: str) -> str:
    """A Debian version as dotted numbers, which rpm sorts as dpkg sorts the version (deb-version(7)).

    libsolv's wheel knows only rpm's order, in which `2.43-7` is not above `2.43`, and `1+1` equals `1.1`.
    """
    epoch, rest = version.split(":", 1) if ":" in version else ("0", version)
    upstream, revision = rest.rsplit("-", 1) if "-" in rest else (rest, "0")
    numbers = []
    for part in (epoch, upstream, revision):
        for text, digits in re.findall(r"(?=.)([^0-9]*)([0-9]*)", part):
            numbers += [*map(_weight, text), str(_END_OF_TEXT), digits or "0"]
        numbers.append(str(_END_OF_TEXT))
    return ".".join(numbers)


def _weight(character: str) -> str:
    return str(1 if character == "~" else ord(character) + (0 if character.isalpha() else 256))
