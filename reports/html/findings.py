"""Findings by source package: a list that sorts and filters, with cause, fix and evidence inside."""

from collections.abc import Mapping, Sequence

from unwind_audit.reports.charts.elements import Child, Markup, el
from unwind_audit.reports.content import overview, tables
from unwind_audit.reports.content.figures import clipped, listed, percent, size
from unwind_audit.reports.content.sources import STANDINGS, Fault, Source
from unwind_audit.reports.content.tables import Address, Cell, Code, Figure, Table
from unwind_audit.reports.html import parts
from unwind_audit.reports.model.result import Binary, Finding, Package, Result

_FUNCTIONS = 12
_FUNCTION_LENGTH = 160
_COLUMNS = {
    "name": "Source package",
    "rank": "Standing",
    "count": "Findings",
    "blamed": "Samples spoiled",
    "programs": "Programs reached",
}


class SourceList:
    """Renders the source packages of one result, each in about `room` bytes at most."""

    def __init__(self, result: Result, room: int, home: str = "") -> None:
        self._result = result
        self._room = room
        self._home = home  # The page that explains the rules.
        self._titles = {rule.id: rule.title for rule in result.rules}

    def entry(self, source: Source, is_open: bool = False) -> Markup:
        name = parts.anchor("src", source.name)
        remark = listed(source.rules, 3) or overview.chain_counts(source.packages)
        figures = (source.finding_count, source.blamed, source.programs)
        summary = el(
            "summary",
            el("span.name", el("b", source.name), el("span.faint", remark)),
            el("span", parts.badge(source.standing)),
            (el("span.num", f"{figure:,}" if figure else None) for figure in figures),
        )
        body = el(
            "div.body",
            parts.some(self._room // 2, source.faults, self._fault, "kind of finding"),
            self._contents(source),
            el("a.permalink", "Link to this package", href=f"#{name}"),
        )
        return el(
            "details.source",
            summary,
            body,
            id=name,
            open=is_open,
            data_name=source.name,
            data_rank=STANDINGS.index(source.standing),
            data_count=source.finding_count,
            data_blamed=source.blamed,
            data_programs=source.programs,
            data_tags=" ".join(map("/".join, _tags(source))),
        )

    def _fault(self, fault: Fault) -> Markup:
        first = fault.first
        rule = el("code", first.rule)
        if first.rule in self._titles:
            rule = el("a", rule, href=f"{self._home}#{parts.anchor('rule', first.rule)}")
        items = parts.within(self._room // 5, fault.findings, self._finding)
        rest = items[1:]
        return el(
            f"div.fault.is-{fault.standing}",
            el(
                "h4",
                parts.badge(fault.standing),
                self._titles.get(first.rule),
                rule,
                el("span.faint", ", ".join(fault.arches)),
            ),
            parts.facts({"Cause": first.cause.replace("-", " "), "Fix": parts.prose(first.fix)}),
            items[:1],
            parts.folded(f"{len(rest):,} more with the same fix", rest) if rest else None,
            parts.left_out(len(fault.findings) - len(items), "finding"),
        )

    def _finding(self, finding: Finding) -> Markup:
        place = " · ".join(filter(None, (finding.package, finding.arch, finding.severity, finding.baseline)))
        return el(
            "div.finding",
            el("p", el("code.path", finding.path), el("span.faint", place)),
            el("p", parts.prose(finding.message)),
            el("ul", (el("li", parts.prose(line)) for line in finding.evidence))
            if finding.evidence
            else None,
            _functions(finding),
            self._waiver(finding),
        )

    def _waiver(self, finding: Finding) -> Markup | None:
        if finding.waiver is None:
            return None
        waiver = self._result.waivers[finding.waiver]
        until = f" until {waiver.expires}" if waiver.expires else ""
        state = f"Waived{until}" if finding.waived else f"The waiver expired on {waiver.expires}"
        bug = parts.inline(Address(waiver.bug or ""), {})
        return el("p.note", el("b", f"{state}: "), waiver.reason, " ", bug)

    def _contents(self, source: Source) -> Child:
        pairs = [(package, binary) for package in source.packages for binary in package.binaries]
        pairs.sort(key=lambda pair: pair[1].chain in ("on", "not-applicable"))
        head = ("Binary", "Package", "Chain", "Callers that keep it", "In unwind tables", "Code")
        binaries = parts.table(Table(head, pairs, lambda pair: _binary_row(*pair)), room=self._room // 2)
        digests = parts.table(tables.digests(source.packages), room=self._room // 8) if self._home else None
        if not (source.faults and binaries):
            return binaries, digests
        return parts.folded("Binaries of this source package", binaries, digests)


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


def _functions(finding: Finding) -> Markup | None:
    names = finding.functions[:_FUNCTIONS]
    if not names:
        return None
    more = max(finding.function_count, len(finding.functions)) - len(names)
    chips = (el("code", clipped(name, _FUNCTION_LENGTH)) for name in names)
    return el("p.functions", chips, el("span.faint", f"and {more:,} more") if more else None)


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


def listing(sources: Sequence[Source], entries: Sequence[Markup]) -> Markup:
    """`entries`, which are those of `sources`, under their filters and column heads."""
    tags = {tag for source in sources for tag in _tags(source)}
    standings, rules, arches = ({tag[part] for tag in tags} - {""} for part in range(3))
    choices: Mapping[str, tuple[str, Sequence[str]]] = {
        "standing": ("Any standing", [word for word in STANDINGS if word in standings]),
        "rule": ("Any rule", sorted(rules)),
        "arch": ("Any architecture", sorted(arches)),
    }
    controls = el(
        "div.controls.needs-script",
        el(
            "input",
            type="search",
            placeholder="Search packages, paths, functions",
            aria_label="Search findings",
        ),
        (
            el(
                "select",
                el("option", label, value=""),
                (el("option", value) for value in values),
                name=name,
                aria_label=label,
            )
            for name, (label, values) in choices.items()
        ),
        el("output.faint"),
    )
    head = el("div.head", (el("span", label, data_key=key) for key, label in _COLUMNS.items()))
    return el("div.sources", controls, el("div.list", head, el("div.entries", entries)))
