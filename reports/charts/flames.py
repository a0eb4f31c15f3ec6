"""Chooses the flame graphs of a recording or a projection, with their colours, key and remarks."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from markupsafe import Markup

from unwind_audit.frozen import frozen
from unwind_audit.reports.charts.flame_layout import FlameFrame, FlameGraph, FlameStack
from unwind_audit.reports.charts.svg import Chart, el
from unwind_audit.reports.content import recordings
from unwind_audit.reports.content.projections import Study
from unwind_audit.reports.model.projection import Projection
from unwind_audit.reports.model.recording import Recording
from unwind_audit.text import counted

MAX_BOXES = 700  # In one drawing. The narrowest are left out.

_TINTS = 8  # The fills for modules in charts.css.
_NODES_PER_BOX = 20  # A node in the script's data takes far less room than a box.
_BLAMED = {"blamed": "in a binary that needs the flag"}
_CUT_REFERENCE = {"short-dump", "no-table", "no-module", "jit"}  # Causes that end a reference walk early.
_FILE_WIDTH = 1200
_KEY_CHARACTER = 7  # About its width, in pixels.


@frozen
class Graphs:
    """Holds flame graphs that stand side by side and share one search, one zoom and one key."""

    graphs: Sequence[FlameGraph]
    legend: Mapping[str, str]  # Words, by fill.
    notes: Sequence[str]
    nodes: int  # Of each graph, the most that the script gets.
    are_paired: bool = False  # The stacks of both are of the same samples, in the same order.

    @property
    def remarks(self) -> list[str]:
        """Returns the notes, and a warning if even a zoom cannot show every frame."""
        is_cut = any(graph.nodes > self.nodes for graph in self.graphs)
        return [*self.notes, *(["The narrowest frames are left out, of the search too."] if is_cut else [])]


def graphs(study: Study, limit: int = MAX_BOXES) -> Graphs:
    """Returns what the kernel saw and, where there are stack dumps, what was on the stack."""
    drawn, legend = [_kernel_graph(study, _kernel_title(study), limit)], _BLAMED if study.blame else {}
    stacks = [FlameStack(each.samples, each.reference, each.lost) for each in study.flames.stacks]
    if has_reference := any(stack.chain for stack in stacks):
        title = f"What {'is' if isinstance(study, Projection) else 'was'} on the stack"
        drawn.append(FlameGraph(title, _frames(study), stacks, limit))
    if any(stack.lost for stack in stacks):
        legend = {"lost": "missing from the kernel's stack", **legend}
    return Graphs(drawn, legend, list(_notes(study, has_reference)), _NODES_PER_BOX * limit, are_paired=True)


def before_and_after(old: Study, new: Study, limit: int = MAX_BOXES) -> Graphs:
    """Returns what the kernel saw on each side of a comparison."""
    sides = ((old, "before"), (new, "after"))
    drawn = [_kernel_graph(study, f"{_kernel_title(study)} {when}", limit) for study, when in sides]
    legend = _BLAMED if old.blame or new.blame else {}
    return Graphs(drawn, legend, _omitted(old.flames.omitted + new.flames.omitted), _NODES_PER_BOX * limit)


def tints(weights: Counter[str]) -> dict[str, str]:
    """Returns a fill for each module, so that the heaviest ones differ and the rest share the last."""
    modules = (module for module, _ in weights.most_common() if module)
    return {"": "plain"} | {module: f"tint{min(rank, _TINTS - 1)}" for rank, module in enumerate(modules)}


def flames_chart(study: Study) -> Chart:
    """Returns the graphs of `graphs` as a picture for a document."""
    drawn = graphs(study)
    title = f"Flame graphs of {counted(drawn.graphs[0].samples, 'sample')} on {study.arch}, at one scale"
    return _side_by_side(title, drawn, study)


def before_and_after_chart(old: Recording, new: Recording) -> Chart:
    """Returns the graphs of `before_and_after` as a picture for a document."""
    return _side_by_side(f"Flame graphs on {new.arch}", before_and_after(old, new), new)


def key(legend: Mapping[str, str], y: int) -> Iterator[Markup]:
    """Yields a swatch and its words for each entry, in one row."""
    x = 0
    for fill, words in legend.items():
        yield el("svg", el(f"rect.fill-{fill}", width=12, height=12), el("text", words, x=17, y=11), x=x, y=y)
        x += 32 + _KEY_CHARACTER * len(words)


def _kernel_title(study: Study) -> str:
    """Returns a title that claims the kernel's word only for chains which the kernel itself recorded."""
    is_recorded = isinstance(study, Recording) and study.basis != "replayed"
    return "What the kernel saw" if is_recorded else "What the kernel would see"


def _kernel_graph(study: Study, title: str, limit: int) -> FlameGraph:
    stacks = (FlameStack(each.samples, each.kernel) for each in study.flames.stacks)
    return FlameGraph(title, _frames(study), stacks, limit)


def _frames(study: Study) -> list[FlameFrame]:
    """Returns the frames, each filled by its module or as a culprit."""
    frames = study.flames.frames
    blamed = {each.module: "blamed" for blame in study.blame for each in blame.functions if each.module}
    fills = tints(Counter(frame.module for frame in frames if frame.module not in blamed)) | blamed
    return [FlameFrame(frame.name, frame.module, fills[frame.module]) for frame in frames]


def _notes(study: Study, has_reference: bool) -> Iterator[str]:
    if isinstance(study, Recording):
        causes = study.inconclusive + (study.ceiling.unsound if study.ceiling else ())
        if study.basis == "replayed":
            yield "The first graph comes from our copy of the kernel's walker."
        if not has_reference:
            yield "The recording has no stack dumps, so there is no reference to draw."
        elif _CUT_REFERENCE & {each.cause for each in causes}:
            yield "Where a dump, an unwind table or a binary ran out, a stack has no outer callers."
    yield from _omitted(study.flames.omitted)


def _omitted(samples: int) -> list[str]:
    return [f"Rare stacks are not drawn ({counted(samples, 'sample')})."] if samples else []


def _caveats(drawn: Graphs, study: Study) -> Iterable[str]:
    """Yields what a page says around its graphs, since a picture may travel without it."""
    if isinstance(study, Projection):
        yield "Projected, not measured."
    if study.bundled if isinstance(study, Projection) else study.emulated:
        yield recordings.EMULATED
    yield from drawn.notes
    if any(graph.is_pruned for graph in drawn.graphs):
        yield "The narrowest frames are left out."


def _side_by_side(title: str, drawn: Graphs, study: Study) -> Chart:
    """Returns a picture of the graphs with their roots level."""
    step, tallest = _FILE_WIDTH // len(drawn.graphs), max(graph.height for graph in drawn.graphs)
    parts = [
        el(
            "svg",
            el("text.strong", f"{graph.title}: {counted(graph.samples, 'sample')}", y=14),
            el("svg", graph.svg(), y=24 + tallest - graph.height, height=graph.height),
            x=index * step,
            width=step - 16,
        )
        for index, graph in enumerate(drawn.graphs)
    ]
    caveats = el("text.faint", " ".join(_caveats(drawn, study)), y=tallest + 68)
    drawing = el("g", parts, key(drawn.legend, tallest + 36), caveats)
    return Chart("flames", title, drawing, _FILE_WIDTH, tallest + 74)
