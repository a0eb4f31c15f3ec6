"""Draws exported samples as one flame graph with zoom and search, in an HTML page or an SVG file."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from markupsafe import Markup

from unwind_audit.reports.charts import flames
from unwind_audit.reports.charts.flame_layout import FlameFrame, FlameGraph, FlameStack
from unwind_audit.reports.charts.svg import asset, patterns
from unwind_audit.reports.content.figures import clipped, percent
from unwind_audit.reports.html.environment import fragment, page, scripts
from unwind_audit.reports.model.stacks import CUT, INLINED, ExportedSample
from unwind_audit.text import counted

_BOXES = 4000
_NODES = 200_000
_MODULES_IN_KEY = 6
_MODULE_LENGTH = 24

_Frame = tuple[str, str, bool]  # A function's name, the path of its module, and whether it is inlined.
_CUT: _Frame = (CUT.name, "", False)


def render(
    samples: Iterable[ExportedSample], title: str, form: Literal["html", "svg"], notes: Sequence[str] = ()
) -> str:
    """Returns a file that loads nothing from the network. `notes` are sentences to print with the graph."""
    profile = _Profile(samples)
    drawn = profile.graphs(notes)
    if form == "html":
        return page("flame_graph.html", title, drawn=drawn, summary=profile.summary())
    style = asset("charts/charts.css") + asset("html/flames.css")
    svg = fragment(
        "flame_graph.svg.jinja",
        title=title,
        drawn=drawn,
        summary=profile.summary(),
        key=flames.key,
        defs=patterns(),
        style=_as_xml(style),
        script=_as_xml(scripts("common", "flames")),
    )
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{svg}\n'


def _as_xml(source: Markup) -> Markup:
    """Returns a script or a style sheet with the escapes that XML needs and HTML does not."""
    return Markup.escape(str(source))


class _Profile:
    """Merges samples by stack, and weights them by their periods."""

    def __init__(self, samples: Iterable[ExportedSample]) -> None:
        self._frames: dict[_Frame, int] = {}
        self._weights = Counter[tuple[int, ...]]()
        self._periods: set[int] = set()
        self._samples = self._cut = 0
        for task, frames in samples:
            named = ((frame.name, frame.path, INLINED in frame.marks) for frame in reversed(frames))
            chain = tuple(map(self._number, ((task.comm or "task", "", False), *named)))
            self._weights[chain] += task.period or 1
            self._samples += 1
            self._cut += not frames or frames[-1] == CUT
            if len(self._periods) < 2:
                self._periods.add(task.period)

    def summary(self) -> str:
        """Returns a sentence about how many stacks reach their outermost frame."""
        if not self._samples:
            return "The recording has no samples."
        if not self._cut:
            return f"{counted(self._samples, 'sample')}. No stack is known to be cut short."
        cut = f"{self._cut:,} of {counted(self._samples, 'sample')} ({percent(self._cut, self._samples)})"
        return f"In {cut}, the outer callers are unknown. Those stacks stand on {CUT.name}."

    def graphs(self, notes: Sequence[str]) -> flames.Graphs:
        """Returns the graph, with a colour for each module and a key to the heaviest ones."""
        modules = [path.rpartition("/")[2] for _, path, _ in self._frames]
        weights = Counter[str]()
        for chain, weight in self._weights.items():
            weights.update(dict.fromkeys((modules[frame] for frame in chain), weight))
        fills = flames.tints(weights)
        frames = [
            FlameFrame(frame[0], module, "cut" if frame == _CUT else fills[module], frame[2])
            for frame, module in zip(self._frames, modules, strict=True)
        ]
        stacks = (FlameStack(weight, chain) for chain, weight in self._weights.items())
        unit = self._weights.total() / self._samples if self._samples else 1
        legend = {"cut": "stack cut short"} if _CUT in self._frames else {}
        named = [module for module in fills if module][:_MODULES_IN_KEY]
        legend |= {fills[module]: clipped(module, _MODULE_LENGTH) for module in named}
        own_notes = {
            "Inlined calls are in italics.": any(frame.is_inlined for frame in frames),
            "Each sample is weighted by its period.": len(self._periods) > 1,
        }
        remarks = [*notes, *(note for note, applies in own_notes.items() if applies)]
        return flames.Graphs(
            [FlameGraph("Callers are below, and width is samples", frames, stacks, _BOXES, unit)],
            legend,
            remarks,
            _NODES,
        )

    def _number(self, frame: _Frame) -> int:
        return self._frames.setdefault(frame, len(self._frames))
