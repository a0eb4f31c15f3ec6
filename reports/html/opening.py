"""The top of the report: the verdict, the headline figures, and architectures by rules."""

from collections import Counter
from collections.abc import Iterator

from unwind_audit.reports.charts.bars import bar, swatch
from unwind_audit.reports.charts.elements import Child, Markup, el
from unwind_audit.reports.content import overview, tables, wording
from unwind_audit.reports.content.figures import clipped, listed, percent, percent_range
from unwind_audit.reports.html import parts
from unwind_audit.reports.model.recording import Recording
from unwind_audit.reports.model.result import Check, Result
from unwind_audit.text import counted

_TITLE_LENGTH = 70
_ARCHITECTURES = 24
_MATRIX_ROOM = 200_000


def title(result: Result) -> str:
    inputs = result.run.inputs or [recording.path for recording in result.recordings]
    if sum(map(len, inputs)) > _TITLE_LENGTH:
        inputs = [name.rstrip("/").rpartition("/")[2] for name in inputs]
    return listed([clipped(name, _TITLE_LENGTH) for name in inputs], 1) or "Audit"


def header(result: Result) -> Markup:
    verdict, is_audit = overview.verdict(result), not overview.is_replay(result)
    gate = result.gate
    policy = (overview.policy(result), gate.description and el("span.faint", f" · {gate.description}"))
    return el(
        "header",
        el("p.kicker", "Stack unwinding audit" if is_audit else "Replay of recorded stacks"),
        el("h1", title(result)),
        parts.banner(verdict.state, verdict.sentence) if is_audit or not result.complete else None,
        el("div.tiles", _audit_tiles(result) if is_audit else None, _effect_tiles(result)),
        parts.facts(
            {
                "Scope": overview.scope(result),
                "Policy": policy if is_audit else None,
                "Date": result.run.date,
                "Cost": overview.COST_NOT_MEASURED,
            }
        ),
        id="verdict",
    )


def _audit_tiles(result: Result) -> Iterator[Markup]:
    chains = overview.chains(result.packages)
    yield parts.tile(
        overview.WALKABLE,
        overview.walkable(chains),
        bar(chains, 8),
        el("p.legend", (el("span", swatch(chain), f"{count:,} {chain}") for chain, count in chains.items())),
    )
    failing = Counter(finding.rule for finding in result.findings if finding.fails)
    others = " and others" if len(failing) > 2 else None
    yield parts.tile(
        "Findings that fail",
        f"{failing.total():,}",
        el("p", ", ".join(f"{count:,} {rule}" for rule, count in failing.most_common(2)), others),
        el("p", f"In all: {counts}" if (counts := overview.finding_counts(result)) else "No findings"),
    )


def _effect_tiles(result: Result) -> Iterator[Markup]:
    if not result.recordings:
        how = el("a", "How to measure it", href="#outcomes")
        yield parts.tile("Sound stacks", "not measured", el("p", "No recording was given. ", how))
        return
    recording, count = result.recordings[0], len(result.recordings)
    which = f" in {clipped(recording.path, 60)}, the first of {count:,} recordings" if count > 1 else ""
    yield parts.tile(
        "Sound stacks",
        wording.sound_share(recording),
        bar(wording.counts(recording.outcomes), 8),
        el("p", f"{recording.outcomes.sound:,} of {counted(recording.samples, 'sample')}{which}"),
        el("p", warning) if (warning := overview.unrelated(result, recording)) else None,
        kind=wording.kind(recording),
    )
    if recording.plan:
        yield _plan_tile(recording)


def _plan_tile(recording: Recording) -> Markup:
    last = recording.plan[-1]
    figure = percent_range(last.sound_low, last.sound_high, recording.samples)
    return parts.tile(
        "After the plan", figure, el("p", f"Rebuild {listed(last.rebuild, 3)}"), kind="estimated"
    )


def matrix(result: Result) -> Child:
    arches, grid = tables.check_grid(result)
    if not grid:
        return el("p.lead", "No rule applied to these inputs.")
    titles = {rule.id: rule.title for rule in result.rules}
    shown = arches[:_ARCHITECTURES]

    def row(rule: str) -> Markup:
        address = f"#{parts.anchor('rule', rule)}"
        name = el("a", rule, href=address, title=titles[rule]) if rule in titles else rule
        # A title states the fault, so it stands only beside one.
        fault = any(check and check.failed for check in grid[rule]) and titles.get(rule)
        head = el("th", name, el("span.faint", fault) if fault else None, scope="row")
        return el("tr", head, map(_check_cell, grid[rule][:_ARCHITECTURES]))

    def table(rules: list[str], first: Child = None) -> Child:
        head = el("tr", (el("th", title, scope="col") for title in ("Rule", *shown)))
        rows = parts.within(_MATRIX_ROOM, rules, row)
        drawn = el("table.matrix", el("thead", head), el("tbody", first, rows))
        return el("div.scroll", drawn), parts.left_out(len(rules) - len(rows), "rule")

    quiet = {rule: None for rule, checks in grid.items() if _is_quiet(rule, checks)}
    summary = f"No findings under {listed(list(quiet), 20)}"
    return (
        el("p.lead", overview.CHECKS_LEAD),
        table([rule for rule in grid if rule not in quiet], _chain_row(result, shown)),
        parts.reference(summary, table(list(quiet))) if quiet else None,
        parts.left_out(len(arches) - len(shown), "architecture"),
    )


def _is_quiet(rule: str, checks: list[Check | None]) -> bool:
    remarkable = (check.failed or check.not_checked or check.severity == "off" for check in checks if check)
    return rule not in overview.CHAIN_RULES and not any(remarkable)


def _chain_row(result: Result, arches: list[str]) -> Markup:
    counts = overview.chains_by_arch(result)
    cells = []
    for arch in arches:
        chains = {chain: counts[arch][chain] for chain in overview.CHAINS if chain != "not-applicable"}
        share = el("b", percent(chains["on"], sum(chains.values())))
        words = el("span.faint", overview.walkable(chains))
        cells.append(el("td", (share, " ", words, bar(chains, 6)) if any(chains.values()) else "n/a"))
    return el("tr.total", el("th", overview.WALKABLE, scope="row"), cells)


def _check_cell(check: Check | None) -> Markup:
    state, words = tables.check_state(check)
    words, _, unchecked = words.partition("; ")
    content: Child = (parts.sign(state), words)
    if check and check.failed:
        content = el(
            "a", content, href="#findings", title=check.severity, data_rule=check.rule, data_arch=check.arch
        )
    return el(f"td.is-{state}", content, el("span.faint", unchecked) if unchecked else None)
