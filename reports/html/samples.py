"""The sections that come from recordings: outcomes, flame graphs and the plan."""

from collections.abc import Sequence

from unwind_audit.reports.charts import flames
from unwind_audit.reports.charts.bars import bar, swatch
from unwind_audit.reports.charts.curve import plan_chart
from unwind_audit.reports.charts.elements import Child, Markup, el
from unwind_audit.reports.content import overview, tables, wording
from unwind_audit.reports.content.figures import percent
from unwind_audit.reports.html import parts
from unwind_audit.reports.html.parts import Links
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Result
from unwind_audit.text import counted

# Bytes.
_OUTCOMES_ROOM = 350_000
_FLAMES_ROOM = 1_400_000
_PLAN_ROOM = 200_000
_ILLUSTRATION_ROOM = 900_000
_TABLE_ROOM = 20_000

_FEWEST_BOXES = 150  # In a flame graph that shares its room with many others.


def outcomes(result: Result, links: Links) -> Child:
    if not result.recordings:
        missing = el("div.callout", el("b", overview.NOT_MEASURED), " ", parts.prose(overview.HOW_TO_MEASURE))
        return missing, _illustrated_outcomes(result.illustrations)
    return (
        el(
            "p.lead",
            "A stack is sound if the kernel's chain is exact, or near in a way that no flag repairs.",
        ),
        parts.some(
            _OUTCOMES_ROOM, result.recordings, lambda each: _outcomes_card(result, each, links), "recording"
        ),
        _illustrated_outcomes(result.illustrations),
    )


def _card(recording: Recording, *content: Child) -> Markup:
    heading = el("h3", recording.label or recording.path, el("span.faint", wording.setting(recording)))
    return el("article.card", heading, content)


def _outcomes_card(result: Result, recording: Recording, links: Links) -> Markup:
    counts = wording.counts(recording.outcomes)
    keys = (
        el(
            "div",
            el("dt", swatch(name), name),
            el("dd", el("b", percent(count, recording.samples)), f" {count:,}"),
            el("dd.faint", wording.OUTCOMES[name]),
        )
        for name, count in counts.items()
    )
    blame = parts.table(tables.blame(recording), links, _TABLE_ROOM)
    return _card(
        recording,
        el("p.claim", parts.badge(wording.kind(recording)), wording.soundness(recording)),
        el("p.note", warning) if (warning := overview.unrelated(result, recording)) else None,
        bar(counts, 26),
        el("dl.outcomes", keys),
        blame and (el("h4", "Who loses the frames"), blame),
        parts.some(_TABLE_ROOM, recording.notes, lambda note: el("p.note", parts.prose(note)), "note"),
        _reliability(recording),
    )


def _reliability(recording: Recording) -> Markup:
    missing = wording.missing_modules(recording)
    forecast = wording.sframe(recording)
    facts = {
        "Basis": wording.BASES[recording.basis],
        "Walker": recording.walker,
        "Agreement": wording.agreement(recording.agreement) if recording.agreement else None,
        "SFrame": forecast and (parts.badge("estimated"), " ", forecast),
    }
    details = (tables.inconclusive(recording), tables.walkers(recording), tables.modules(recording))
    return parts.folded(
        "How these samples were judged"
        + (f" ({counted(len(missing), 'module')} not found)" if missing else ""),
        parts.facts(facts),
        (parts.table(each, room=_TABLE_ROOM) for each in details),
        is_open=2 * recording.outcomes.inconclusive > recording.samples,
    )


def _illustration(*content: Child) -> Markup:
    return el("aside.illustration", el("p.claim", parts.badge("illustration"), wording.ILLUSTRATION), content)


def _illustrated_outcomes(illustrations: Sequence[Recording]) -> Markup | None:
    if not illustrations:
        return None
    labels, grid = wording.illustration_grid(illustrations)

    def cell(recording: Recording | None) -> Markup:
        if recording is None:
            return el("td")
        return el("td", wording.illustrated_share(recording), bar(wording.counts(recording.outcomes), 8))

    def row(arch: str) -> Markup:
        remark = el("td.faint", wording.illustration_remark(grid[arch]))
        return el("tr", el("th", arch, scope="row"), map(cell, grid[arch]), remark)

    titles = ("Sound stacks on", *labels, wording.ILLUSTRATION_REMARKS)
    head = el("tr", (el("th", title, scope="col") for title in titles))
    rows = parts.within(parts.TABLE_ROOM, grid, row)
    return _illustration(
        el("div.scroll", el("table.even", el("thead", head), el("tbody", rows))),
        el("p.legend", (el("span", swatch(name), name) for name in wording.OUTCOMES)),
    )


def flame_graphs(result: Result) -> Child:
    recordings = [each for each in result.recordings if each.flames.stacks]
    examples = _most_telling(result.illustrations)
    if not (recordings or examples):
        return el("p.lead", "There are no stacks to draw.")
    boxes = min(max(2 * flames.MAX_BOXES // (len(recordings) or 1), _FEWEST_BOXES), flames.MAX_BOXES)

    def example(recording: Recording) -> Markup:
        title, pair = f"{recording.arch}, {recording.label}", _flame_pair(recording, _FEWEST_BOXES)
        if recordings or recording is not examples[0]:
            return parts.reference(title, pair)
        return parts.folded(title, pair, is_open=True)

    return (
        el("p.lead", "Callers are below, and width is samples. The kernel's chain lacks the hatched frames."),
        parts.some(_FLAMES_ROOM, recordings, lambda each: _card(each, _flame_pair(each, boxes)), "recording"),
        _illustration(parts.some(_ILLUSTRATION_ROOM, examples, example, "example")) if examples else None,
    )


def _most_telling(illustrations: Sequence[Recording]) -> list[Recording]:
    """For each architecture, the recording that best mixes sound stacks with spoiled ones."""
    chosen: dict[str, Recording] = {}
    for each in sorted(
        illustrations, key=lambda each: min(each.outcomes.sound, each.outcomes.gaps + each.outcomes.broken)
    ):
        if each.flames.stacks and wording.is_judged(each):
            chosen[each.arch] = each
    return [chosen[arch] for arch in sorted(chosen)]


def _flame_pair(recording: Recording, boxes: int) -> Markup:
    drawn = flames.graphs(recording, boxes)
    width = f"{counted(drawn.samples, 'sample')} across"
    figures = (
        el("figure", graph, el("figcaption", el("b", title), el("span.faint", width)))
        for title, graph in drawn.halves.items()
    )
    return el(
        "div.flames",
        el(
            "div.controls.needs-script",
            el("input", type="search", placeholder="Find a function", aria_label="Find a function"),
            el("button", "Reset zoom", type="button", disabled=True),
            el("output.faint", "Select a frame to zoom in."),
        ),
        el("div.well", el("div.pair", figures)),
        el(
            "p.legend",
            (el("span", swatch(name), words) for name, words in drawn.legend.items()),
            (el("span", remark) for remark in drawn.remarks),
        ),
    )


def plan(result: Result, links: Links) -> Child:
    if not result.recordings:
        reach = el("a", "reach", href="#reach")
        return el(
            "p.lead", "A plan needs a recording. Without one, ", reach, " shows which libraries matter most."
        )
    return (
        el("p.lead", wording.PLAN_LEAD),
        parts.some(_PLAN_ROOM, result.recordings, lambda each: _plan_card(each, links), "recording"),
    )


def _plan_card(recording: Recording, links: Links) -> Markup:
    ceiling = [parts.table(each, room=_TABLE_ROOM) for each in tables.ceiling(recording)]
    if not recording.plan:
        return _card(recording, el("p", wording.no_plan(recording)), ceiling)
    return _card(
        recording,
        el("p.claim", parts.badge("estimated"), wording.promise(recording)),
        el(
            "div.plan",
            el("div.scroll", plan_chart(recording).drawing),
            el("div", parts.table(tables.plan(recording), links, _TABLE_ROOM), ceiling),
        ),
    )
