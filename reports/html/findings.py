"""What the list of source packages is made from: its entries, its filters and its search."""

import json
from collections.abc import Mapping, Sequence

from markupsafe import Markup

from unwind_audit.reports.content.figures import percent, size
from unwind_audit.reports.content.sources import STANDINGS, Source
from unwind_audit.reports.content.tables import Cell, Code, Figure, Table
from unwind_audit.reports.html.environment import fragment
from unwind_audit.reports.model.result import Binary, Package, Result
from unwind_audit.text import printable


class SourceList:
    """Renders the source packages of one result, each in about `room` bytes at most."""

    def __init__(self, result: Result, room: int, home: str = "") -> None:
        titles = {rule.id: rule.title for rule in result.rules}
        self._shared = {"room": room, "home": home, "titles": titles, "waivers": result.waivers}

    def entry(self, source: Source, is_open: bool = False) -> Markup:
        return fragment(
            "source.html",
            source=source,
            is_open=is_open,
            rank=STANDINGS.index(source.standing),
            tags=_tags(source),
            binaries=_binaries(source),
            **self._shared,
        )


class Filters:
    """The choices that match at least one of `sources`."""

    def __init__(self, sources: Sequence[Source]) -> None:
        tags = {tag for source in sources for tag in _tags(source)}
        standings, rules, arches = ({tag[part] for tag in tags} - {""} for part in range(3))
        self.standings = [word for word in STANDINGS if word in standings]
        self.rules = sorted(rules)
        self.arches = sorted(arches)


def search_data(sources: Sequence[Source], links: Mapping[str, str]) -> Markup:
    """For the search over every page: inert JSON, which the script parses on first use."""
    pages: dict[str, list[list[str]]] = {}
    for source in sources:
        address, _, name = links[source.name].partition("#")
        others = sorted({package.name for package in source.packages} - {source.name})
        row = [
            source.name,
            source.standing,
            " ".join(source.rules + others),
            "" if name == f"src-{source.name}" else name,
        ]
        pages.setdefault(address, []).append([printable(word) for word in row])
    return Markup(json.dumps(pages, separators=(",", ":")).replace("<", "\\u003c"))


def _tags(source: Source) -> list[tuple[str, str, str]]:
    """What the filters match: a standing, a rule and an architecture that occur together.

    The architecture is the code's, as in the table of rules: `arm` for a package of `armv7hl`.
    """
    arches = {(p.arch, binary.path): binary.arch or p.arch for p in source.packages for binary in p.binaries}
    tags: set[tuple[str, str, str]] = {
        (fault.standing, finding.rule, arches.get((finding.arch, finding.path), finding.arch))
        for fault in source.faults
        for finding in fault.findings
    }
    return sorted(tags | {("" if source.faults else "clean", "", arch) for arch in arches.values()})


def _binaries(source: Source) -> Table:
    pairs = [(package, binary) for package in source.packages for binary in package.binaries]
    pairs.sort(key=lambda pair: pair[1].chain in ("on", "not-applicable"))
    head = ("Binary", "Package", "Chain", "Callers that keep it", "In unwind tables", "Code")
    return Table(head, pairs, lambda pair: _binary_row(*pair))


def _binary_row(package: Package, binary: Binary) -> Sequence[Cell]:
    verdicts, covered = binary.functions, binary.covered_percent
    return (
        Code(binary.path),
        " ".join(filter(None, (package.name, package.version, binary.arch or package.arch))),
        f"{binary.chain}: {binary.reason}" if binary.reason else binary.chain,
        Figure(f"{verdicts.keeps:,} of {verdicts.callers:,}", verdicts.keeps / (verdicts.callers or 1)),
        Figure("n/a" if covered is None else percent(covered, 100), covered or 0),
        Figure(size(binary.code_size), binary.code_size),
    )
