"""Flame graphs of what the kernel saw and of the reference walk, at one scale."""

import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from markupsafe import Markup

from unwind_audit.reports.charts.svg import Chart, across, el
from unwind_audit.reports.content.figures import brief, clipped, percent
from unwind_audit.reports.content.projections import Study
from unwind_audit.reports.model.projection import Projection
from unwind_audit.reports.model.recording import Recording, Share, Stack
from unwind_audit.text import counted

MAX_DEPTH = 64
MAX_BOXES = 700  # In one graph. The narrowest are left out.

_RECORDED = ("What the kernel saw", "What was on the stack")
_PROJECTED = ("What the kernel would see", "What is on the stack")
_CUT_REFERENCE = {"short-dump", "no-table", "no-module", "jit"}  # Causes that end a reference walk early.
_VISIBLE_SHARE = 0.01
_SPIRE = 4  # Rows above the highest visible box. One deep sample would else leave most of a graph blank.
_ROW = 20
_TINTS = 4
_NAME_LENGTH = 200
_LABEL_LENGTH = 90
_LABELLED_SHARE = 0.04  # A narrower box has no room for a label until it is zoomed.
_FILE_WIDTH = 1200


@dataclass(slots=True, eq=False)
class _Box:
    frame: int  # -1 for the root.
    depth: int
    samples: int = 0
    lost: int = 0
    start: int = 0
    children: dict[int, "_Box"] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Graphs:
    halves: dict[str, Markup]  # By title. Without stack dumps there is one.
    height: int
    samples: int  # The width of both.
    legend: dict[str, str]  # By fill.
    remarks: list[str]
    ends: Markup  # Which boxes of the two hold the same samples, so that a script can zoom both.


def graphs(study: Study, limit: int = MAX_BOXES) -> Graphs:
    stacks = study.flames.stacks
    kernel, reference = _Box(-1, 0), _Box(-1, 0)
    for stack in stacks:
        _add(kernel, stack.kernel, stack.samples, frozenset())
        _add(reference, stack.reference, stack.samples, frozenset(stack.lost))
    placed = [list(_placed(root)) for root in (kernel, reference)]
    visible = _VISIBLE_SHARE * kernel.samples
    top = _SPIRE + max(box.depth for boxes in placed for box in boxes if box.samples >= visible)
    kept = [_widest([box for box in boxes if box.depth <= top], limit) for boxes in placed]
    height = _ROW * (1 + max(box.depth for boxes in kept for box in boxes))
    too_deep = any(max(len(stack.kernel), len(stack.reference)) > MAX_DEPTH for stack in stacks)
    titles = _PROJECTED if isinstance(study, Projection) else _RECORDED
    halves = {titles[0]: _draw(study, kept[0], height, titles[0])}
    legend = {"blamed": "in a file that is to blame"}
    if reference.children:
        halves[titles[1]] = _draw(study, kept[1], height, titles[1])
        legend = {"lost": "lost by the kernel", **legend}
    is_pruned = too_deep or sum(map(len, kept)) < sum(map(len, placed))
    remarks = list(_remarks(study, bool(reference.children), is_pruned))
    return Graphs(halves, height, kernel.samples, legend, remarks, _ends(stacks, kept))


def _ends(stacks: Sequence[Stack], kept: Sequence[list[_Box]]) -> Markup:
    """`7 3 12+` for seven samples whose stacks end in the boxes 3 and 12, the second above what is drawn."""
    numbers = {box: number for boxes in kept for number, box in enumerate(boxes)}

    def end(box: _Box, chain: tuple[int, ...]) -> str:
        for frame in chain:
            if (child := box.children.get(frame)) is None or child not in numbers:
                return f"{numbers[box]}+"
            box = child
        return str(numbers[box])

    samples = Counter[str]()
    for stack in stacks:
        samples[f"{end(kept[0][0], stack.kernel)} {end(kept[1][0], stack.reference)}"] += stack.samples
    return Markup(",".join(f"{count} {ends}" for ends, count in samples.items()))


def _remarks(study: Study, has_reference: bool, is_pruned: bool) -> Iterator[str]:
    if isinstance(study, Projection):
        yield "Projected, not measured."
    elif not has_reference:
        yield "The recording has no stack dumps, so there is no reference to draw."
    elif _CUT_REFERENCE & {each.cause for each in _obstacles(study)}:
        yield "Where a dump, a table or a binary ran out, the stack is drawn without its callers."
    if study.bundled if isinstance(study, Projection) else study.emulated:
        yield "Widths are of instructions in an emulated guest, not of time."
    if study.flames.omitted:
        yield f"Not drawn: {counted(study.flames.omitted, 'sample')} with rare stacks."
    if is_pruned:
        yield "The narrowest and deepest frames are left out."


def _obstacles(recording: Recording) -> tuple[Share, ...]:
    return recording.inconclusive + (recording.ceiling.unsound if recording.ceiling else ())


def flames_chart(study: Study) -> Chart:
    drawn = graphs(study)
    title = f"Flame graphs of {counted(drawn.samples, 'sample')} on {study.arch}, at one scale"
    return _side_by_side(title, {name: (graph, drawn.height) for name, graph in drawn.halves.items()}, drawn)


def before_and_after_chart(old: Recording, new: Recording) -> Chart:
    before, after = graphs(old), graphs(new)
    halves = {
        f"{name}: {counted(drawn.samples, 'sample')}": (drawn.halves[_RECORDED[0]], drawn.height)
        for name, drawn in (("Before", before), ("After", after))
    }
    key = replace(before, legend={"blamed": before.legend["blamed"]})
    return _side_by_side(f"{_RECORDED[0]} on {new.arch}", halves, key)


def _side_by_side(title: str, halves: Mapping[str, tuple[Markup, int]], key: Graphs) -> Chart:
    """`halves` are graphs with their heights, by title. Their roots stand level."""
    step, tallest = _FILE_WIDTH // len(halves), max(height for _, height in halves.values())
    parts = []
    for i, (name, (graph, height)) in enumerate(halves.items()):
        half = (el("text.strong", name, y=14), el("svg", graph, y=24 + tallest - height, height=height))
        parts.append(el("svg", half, x=i * step, width=step - 16))
    for i, (fill, words) in enumerate(key.legend.items()):
        entry = (el(f"rect.fill-{fill}", width=12, height=12), el("text", words, x=18, y=11))
        parts.append(el("svg", entry, x=180 * i, y=tallest + 36))
    parts.append(el("text.faint", " ".join(key.remarks), y=tallest + 68))
    return Chart("flames", title, el("g", parts), _FILE_WIDTH, tallest + 74)


def _add(box: _Box, chain: tuple[int, ...], samples: int, lost: frozenset[int]) -> None:
    box.samples += samples
    for position, frame in enumerate(chain[:MAX_DEPTH]):
        box = box.children.get(frame) or box.children.setdefault(frame, _Box(frame, position + 1))
        box.samples += samples
        box.lost += samples if position in lost else 0


def _placed(box: _Box) -> Iterator[_Box]:
    """Each box before its children, the heaviest of which is on the left."""
    yield box
    start = box.start
    for child in sorted(box.children.values(), key=lambda child: (-child.samples, child.frame)):
        child.start = start
        start += child.samples
        yield from _placed(child)


def _widest(boxes: list[_Box], limit: int) -> list[_Box]:
    # A parent is no narrower than its child and comes before it, so no kept box loses its parent.
    order = sorted(range(len(boxes)), key=lambda index: -boxes[index].samples)
    return [boxes[index] for index in sorted(order[:limit])]


def _draw(study: Study, boxes: list[_Box], height: int, title: str) -> Markup:
    blamed = {each.module for blame in study.blame for each in blame.functions}
    total = boxes[0].samples
    drawn = []
    for box in boxes:
        frame = study.flames.frames[box.frame] if box.depth else None
        name, module = (frame.name, frame.module) if frame else ("all samples", "")
        fill = f"tint{zlib.crc32(module.encode(errors='replace')) % _TINTS}" if module else "plain"
        drawn.append(
            _draw_box(box, total, height, name, module, "blamed" if module and module in blamed else fill)
        )
    return el("svg.flame", drawn, width="100%", height=height, role="group", aria_label=title)


def _draw_box(box: _Box, total: int, height: int, name: str, module: str, fill: str) -> Markup:
    label, name = brief(name), clipped(name, _NAME_LENGTH)
    if name.endswith("...") and label not in name:  # The search reads the title.
        name += label[:_LABEL_LENGTH]
    place = f" in {clipped(module, _NAME_LENGTH)}" if module else ""
    lost = f", lost in {box.lost:,}" if box.lost else ""
    return el(
        "svg.box" if box.samples >= _LABELLED_SHARE * total else "svg.box.narrow",
        el("title", f"{name}{place}: {counted(box.samples, 'sample')} ({percent(box.samples, total)}){lost}"),
        el(f"rect.fill-{fill}", width="100%", height="100%"),
        el("rect.fill-lost", width=across(box.lost, box.samples), height="100%") if box.lost else None,
        el("text", label[:_LABEL_LENGTH], x=4, y=14),
        el("rect.edge", width="100%", height="100%"),
        x=across(box.start, total),
        y=height - _ROW * (box.depth + 1),
        width=across(box.samples, total),
        height=_ROW,
        data_depth=box.depth,
    )
