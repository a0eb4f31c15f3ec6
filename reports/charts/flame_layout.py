"""Merges stacks into a tree and draws it as one flame graph.

The drawing is complete without a script. It also carries its whole tree as data, from which html/flames.js
draws it again at each zoom, by the same rules.
"""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from markupsafe import Markup, escape

from unwind_audit.reports.charts.svg import across, el
from unwind_audit.reports.content.figures import brief, clipped, percent
from unwind_audit.text import counted, printable

ROW = 20  # The height of a box, in pixels.

_NARROWEST = 0.001  # The share below which a box is drawn only after a zoom.
_VISIBLE = 0.01
_SPIRE = 4  # Rows above the highest visible box. One deep sample would else leave most of a graph blank.
_MOST_ROWS = 256
_LABELLED = 0.04  # A narrower box has no room for a label.
_NAME_LENGTH = 400
_LABEL_LENGTH = 120


class FlameFrame(NamedTuple):
    """Describes a function as the graph shows it. `fill` names a class of charts.css."""

    name: str
    module: str
    fill: str
    is_inlined: bool = False


class FlameStack(NamedTuple):
    """Holds equal samples. `chain` indexes the frames, outermost first, and `lost` indexes `chain`."""

    weight: int
    chain: Sequence[int]
    lost: Collection[int] = ()


@dataclass(slots=True, eq=False)
class _Node:
    """Stands for one function, reached by one path of calls."""

    frame: int
    parent: "_Node | None"
    depth: int
    weight: int = 0
    lost: int = 0
    start: int = 0
    children: dict[int, "_Node"] = field(default_factory=dict)


_ROOT = FlameFrame("all samples", "", "plain")


class FlameGraph:
    """Lays out a flame graph of at most `boxes` boxes. `unit` is the weight of an average sample."""

    def __init__(
        self,
        title: str,
        frames: Sequence[FlameFrame],
        stacks: Iterable[FlameStack],
        boxes: int,
        unit: float = 1,
    ) -> None:
        self.title = title
        self._frames, self._unit = [*frames, _ROOT], unit
        self._root = _Node(len(frames), None, 0)
        self._stacks = [(stack, self._add(stack)) for stack in stacks]
        self._nodes = _placed(self._root)
        total = self._root.weight
        top = _SPIRE + max(node.depth for node in self._nodes if node.weight >= _VISIBLE * total)
        rows = min(top + 1, _MOST_ROWS)
        drawable = [node for node in self._nodes if node.depth < rows and node.weight >= _NARROWEST * total]
        self._drawn = _widest(drawable, boxes)
        self.height = ROW * (1 + max(node.depth for node in self._drawn))

    @property
    def samples(self) -> int:
        return self._samples(self._root.weight)

    @property
    def nodes(self) -> int:
        return len(self._nodes)

    @property
    def is_pruned(self) -> bool:
        """Returns whether the drawing leaves out boxes until a reader zooms."""
        return len(self._drawn) < len(self._nodes)

    def svg(self, nodes: int = 0) -> Markup:
        """Returns the drawing, with data about its `nodes` widest boxes for the script."""
        return el(
            "svg.flame",
            map(self._box, self._drawn),
            width="100%",
            height=self.height,
            role="group",
            aria_label=self.title,
            data_flame=self._data(nodes) if nodes else None,
        )

    def _add(self, stack: FlameStack) -> _Node:
        node = self._root
        node.weight += stack.weight
        for position, frame in enumerate(stack.chain):
            node = node.children.get(frame) or node.children.setdefault(
                frame, _Node(frame, node, position + 1)
            )
            node.weight += stack.weight
            node.lost += stack.weight if position in stack.lost else 0
        return node

    def _samples(self, weight: int) -> int:
        return max(round(weight / self._unit), 1) if weight else 0

    def _box(self, node: _Node) -> Markup:
        frame, total = self._frames[node.frame], self._root.weight
        name, label, module, fill, is_inlined = _shortened(frame)
        place = (" (inlined)" if is_inlined else "") + (f" in {module}" if module else "")
        share = f"{counted(self._samples(node.weight), 'sample')} ({percent(node.weight, total)})"
        lost = f", lost in {self._samples(node.lost):,}" if node.lost else ""
        return el(
            "svg.box.inlined" if is_inlined else "svg.box",
            el("title", f"{name}{place}: {share}{lost}"),
            el(f"rect.fill-{fill}", width="100%", height="100%"),
            el("rect.fill-lost", width=across(node.lost, node.weight), height="100%") if node.lost else None,
            el("text", label or name, x=4, y=14) if node.weight >= _LABELLED * total else None,
            el("rect.edge", width="100%", height="100%"),
            x=across(node.start, total),
            y=self.height - ROW * (node.depth + 1),
            width=across(node.weight, total),
            height=ROW,
        )

    def _data(self, limit: int) -> Markup:
        """Returns the JSON that `readGraph` in html/flames.js takes apart."""
        numbers = {node: number for number, node in enumerate(_widest(self._nodes, limit))}
        frames = {frame: number for number, frame in enumerate(dict.fromkeys(n.frame for n in numbers))}
        stacks = []
        for stack, last in self._stacks:
            while last.parent and last not in numbers:
                last = last.parent
            stacks.append([stack.weight, numbers[last], *(at for at in stack.lost if at < last.depth)])
        data = {
            "unit": self._unit,
            "frames": [_shortened(self._frames[frame]) for frame in frames],
            "nodes": [number for node in numbers for number in (node.depth, frames[node.frame])],
            "stacks": stacks,
        }
        return escape(json.dumps(data, separators=(",", ":"), ensure_ascii=False))


def _shortened(frame: FlameFrame) -> tuple[str, str, str, str, int]:
    """Returns the frame's name, its label if that differs, its module, its fill, and 1 if it is inlined."""
    name, module = (printable(clipped(text, _NAME_LENGTH)) for text in (frame.name, frame.module))
    label = printable(brief(frame.name)[:_LABEL_LENGTH])
    return name, "" if label == name else label, module, frame.fill, int(frame.is_inlined)


def _placed(root: _Node) -> list[_Node]:
    """Gives each node its start, the heaviest sibling first. Returns each node before its children."""
    placed, waiting = [], [root]
    while waiting:
        node = waiting.pop()
        placed.append(node)
        children = sorted(node.children.values(), key=lambda child: (-child.weight, child.frame))
        start = node.start
        for child in children:
            child.start = start
            start += child.weight
        waiting += reversed(children)
    return placed


def _widest(nodes: list[_Node], limit: int) -> list[_Node]:
    """Returns the `limit` widest nodes, in their order.

    A parent is no narrower than its child and comes before it, so no node that is kept loses its parent.
    """
    order = sorted(range(len(nodes)), key=lambda index: -nodes[index].weight)
    return [nodes[index] for index in sorted(order[:limit])]
