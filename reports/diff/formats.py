"""The formats of a Diff."""

from collections.abc import Iterator
from dataclasses import asdict

from unwind_audit.reports.charts.bars import bar, comparison_chart, swatch
from unwind_audit.reports.charts.elements import Child, Markup, el
from unwind_audit.reports.ci import spreadsheet
from unwind_audit.reports.content import overview, wording
from unwind_audit.reports.content.figures import size
from unwind_audit.reports.diff import content, terminal
from unwind_audit.reports.html import parts
from unwind_audit.reports.model.codec import to_json
from unwind_audit.reports.model.diff import Diff, Effect
from unwind_audit.reports.proposal import markup
from unwind_audit.reports.proposal.markup import Block, Bullets, Heading, Paragraph
from unwind_audit.reports.terminal.screen import Screen

FORMATS = ("text", "json", "html", "markdown", "wiki", "csv")

_CHANGES_ROOM = 4_000_000  # Bytes.
_COLUMNS = (
    *("source", "package", "arch", "change", "old_version", "new_version"),
    *("old_code", "new_code", "old_tables", "new_tables", "details"),
)


def render_with_charts(diff: Diff, format: str, stem: str | None) -> tuple[str, dict[str, str]]:
    """The text of a file named `stem`, and the SVG files, by name, that it expects beside it."""
    if format in ("markdown", "wiki"):
        return markup.write(_blocks(diff), format, stem)
    return {"text": _text, "json": to_json, "html": _html, "csv": _csv}[format](diff), {}


def _text(diff: Diff) -> str:
    screen = Screen()
    terminal.draw(screen, diff)
    return screen.text()


def _csv(diff: Diff) -> str:
    unread = (
        {"package": problem.input, "change": "unreadable", "details": problem.message}
        for problem in diff.old.problems + diff.new.problems
    )
    changes = (
        asdict(each) | asdict(each.sizes) | {"details": content.what_changed(each.details)}
        for each in diff.changes
    )
    return spreadsheet.write(_COLUMNS, [*unread, *changes])


def _sides(effect: Effect) -> dict[str, dict[str, int]]:
    return {
        f"before: {content.soundness(effect.old)}": wording.counts(effect.old.outcomes),
        f"after: {content.soundness(effect.new)}": wording.counts(effect.new.outcomes),
    }


def _blocks(diff: Diff) -> Iterator[Block]:
    state, sentence = content.verdict(diff)
    yield Heading(2, "Before and after")
    yield Paragraph(sentence, f"{state.capitalize()}.")
    yield Bullets([content.provenance(diff), overview.COST_NOT_MEASURED, *diff.notes])
    yield content.totals(diff)
    yield Heading(3, "Sound stacks")
    for effect in diff.effects:
        kind = content.kind(effect)
        yield Paragraph(f"The {content.effect_sentence(effect)}.", f"{kind.capitalize()}.")
        yield comparison_chart(f"Sound stacks on {effect.arch} ({kind})", _sides(effect))
    if not diff.effects:
        yield Paragraph(content.NOT_MEASURED)
    yield from markup.titled("Size of code and unwind tables", content.sizes(diff), content.SIZES_LEAD)
    yield from markup.titled("Packages that changed", content.changes(diff, with_unchanged=False))
    yield from markup.titled("Inputs that could not be read", content.problems(diff))


def _html(diff: Diff) -> str:
    sizes = parts.table(content.sizes(diff))
    sections: dict[str, tuple[str, Child]] = {
        "totals": ("Totals", parts.table(content.totals(diff))),
        "stacks": ("Sound stacks", _effects(diff)),
        "sizes": ("Sizes", sizes and (el("p.lead", content.SIZES_LEAD), sizes)),
        "packages": ("Packages", _packages(diff)),
        "problems": ("Inputs that could not be read", parts.table(content.problems(diff))),
    }
    present = {name: section for name, section in sections.items() if section[1]}
    return parts.page(
        content.title(diff),
        {f"#{name}": title for name, (title, _) in present.items()},
        _header(diff),
        (parts.section(name, title, body) for name, (title, body) in present.items()),
        el("footer", content.provenance(diff)),
    )


def _header(diff: Diff) -> Markup:
    total, sizes = diff.total, diff.total.sizes
    chains = (bar(total.new_chains, 8), el("p", f"Before: {overview.walkable(total.old_chains)}"))
    tiles = [parts.tile(overview.WALKABLE, overview.walkable(total.new_chains), chains)]
    for effect in diff.effects[:1]:
        figure = wording.sound_share(effect.new)
        below = (
            bar(wording.counts(effect.new.outcomes), 8),
            el("p", f"Of {effect.new.samples:,} on {effect.arch}. Before: {content.soundness(effect.old)}"),
        )
        tiles.append(parts.tile("Sound stacks", figure, below, kind=content.kind(effect)))
    for title, old, new in (
        ("Rebuilt code", sizes.old_code, sizes.new_code),
        ("Its unwind tables", sizes.old_tables, sizes.new_tables),
    ):
        if old:
            tiles.append(
                parts.tile(title, content.growth(old, new).text, el("p", f"{size(old)} to {size(new)}"))
            )
    return el(
        "header",
        el("p.kicker", "Before and after"),
        el("h1", content.title(diff)),
        parts.banner(*content.verdict(diff)),
        el("div.tiles", tiles),
        (el("p.note", note) for note in (overview.COST_NOT_MEASURED, *diff.notes)),
    )


def _effects(diff: Diff) -> Child:
    def card(effect: Effect) -> Markup:
        return el(
            "article.card",
            el("h3", effect.arch, el("span.faint", f"{effect.old.path} and {effect.new.path}")),
            el("p.claim", parts.badge(content.kind(effect)), content.effect_sentence(effect)),
            ((el("p", label), bar(counts, 22)) for label, counts in _sides(effect).items()),
            el("p.legend", (el("span", swatch(name), name) for name in wording.OUTCOMES)),
        )

    if not diff.effects:
        return el("p.lead", content.NOT_MEASURED)
    return parts.some(parts.TABLE_ROOM, diff.effects, card, "recording")


def _packages(diff: Diff) -> Child:
    search = el(
        "input.row-filter", type="search", placeholder="Search packages", aria_label="Search packages"
    )
    table = parts.table(content.changes(diff, with_unchanged=True), room=_CHANGES_ROOM)
    return table and (el("div.controls.needs-script", search), table)
